"""Inputs for which TensorFlow's own kernels are wrong, or end the process."""

import numpy as np
import pytest
import tensorflow as tf

import seqloom as sl


def in_a_graph(function, x):
    spec = tf.TensorSpec([None, *x.shape[1:]])
    return tf.function(function, autograph=False).get_concrete_function(spec)(x).numpy()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_long_sums_in_half_precision(dtype):
    backend = sl.get_backend()
    ones = backend.full([4096, 3], 1, dtype)
    assert backend.to_numpy(backend.reduce("sum", ones, [0])).tolist() == [4096] * 3
    assert backend.to_numpy(backend.cumsum(ones, 0))[-1].tolist() == [4096] * 3
    np.testing.assert_allclose(backend.to_numpy(backend.logsumexp(ones, [0])), 1 + np.log(4096), rtol=1e-2)


def test_a_nan_is_sorted_last():
    x = np.array([[1, np.nan, 3, 2], [np.nan, 5, 0, 1]], "float32")
    assert sl.get_backend().argsort(tf.constant(x)).numpy().tolist() == np.argsort(x).tolist()


@pytest.mark.parametrize("groups", [1, 4])
def test_a_convolution_of_an_empty_batch_with_a_fixed_width(groups):
    def convolve(x):
        options = {"strides": [1], "dilations": [1], "padding": [(0, 0)], "groups": groups}
        return sl.get_backend().conv(x, tf.ones([8, 4 // groups, 2]), tf.ones([8]), **options)

    assert in_a_graph(convolve, tf.ones([0, 7, 4])).shape == (0, 6, 8)


def test_a_linear_layer_without_inputs_gives_its_bias():
    y = in_a_graph(lambda x: sl.get_backend().linear(x, tf.ones([0, 2]), tf.constant([3.0, 4.0])), tf.ones([2, 0]))
    assert y.tolist() == [[3, 4], [3, 4]]
