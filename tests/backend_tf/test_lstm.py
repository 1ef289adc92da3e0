"""The LSTM of graphs, whose gradient is written by hand, against the eager composition."""

import numpy as np
import pytest
import tensorflow as tf

import seqloom as sl


def results_and_gradients(lengths, *arrays):
    with tf.GradientTape() as tape:
        tape.watch(arrays)
        results = sl.get_backend("tensorflow").lstm(arrays[0], lengths, *arrays[1:])
        loss = sum(tf.reduce_sum(tf.sin(x + offset)) for offset, x in enumerate(results))
    return *results, *tape.gradient(loss, arrays, unconnected_gradients="zero")


@pytest.mark.parametrize("known_shapes", [False, True])
def test_results_and_gradients(known_shapes):
    rng = np.random.RandomState(0)
    graph = tf.function(results_and_gradients, autograph=False)
    if not known_shapes:
        shapes = [None, None, 3], [None, 2], [None, 2], [8, 3], [8, 2], [8]
        specs = tf.TensorSpec([None], tf.int32), *(tf.TensorSpec(shape, tf.float64) for shape in shapes)
        graph = graph.get_concrete_function(*specs)
    for width, lengths in [(5, [2, 0, 5, 4]), (0, [0]), (2, [])][: 1 if known_shapes else None]:
        count = len(lengths)
        shapes = (width, count, 3), (count, 2), (count, 2), (8, 3), (8, 2), (8,)
        arguments = tf.constant(lengths, tf.int32), *(tf.constant(rng.randn(*shape)) for shape in shapes)
        for actual, expected in zip(graph(*arguments), results_and_gradients(*arguments), strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-12, strict=True)
