"""The LSTM's loop in a graph: TensorFlow's own, and core's composition over ``while_loop``."""

import numpy as np
import pytest
import tensorflow as tf

import seqloom as sl
from seqloom.backend import Backend
from tests.core.nn.support import FEATURE, HIDDEN, Batch, assert_close, randomize


@pytest.mark.parametrize("mode", ["graph", "xla", "composition"])
def test_values_and_gradients_equal_the_eager_ones(mode, monkeypatch):
    lstm = sl.LSTM(FEATURE, HIDDEN)
    randomize(lstm)
    if mode == "composition":
        monkeypatch.setattr(type(sl.get_backend()), "scan", Backend.scan)

    def run(raw, lengths):
        batch = sl.Dim(None, name="batch")
        time = sl.Dim(sl.convert_to_tensor(lengths, dims=[batch]), name="time")
        with tf.GradientTape() as tape:
            x = sl.convert_to_tensor(raw, dims=[batch, time, FEATURE])
            y, state = lstm(x, state=lstm.default_initial_state(batch_dims=[batch]), spatial_dim=time)
            total = tf.reduce_sum(y.raw_tensor) + tf.reduce_sum(state.c.raw_tensor)
        return y.raw_tensor, state.h.raw_tensor, tape.gradient(total, lstm.rec_weight.raw_tensor)

    signature = [tf.TensorSpec([None, None, 6]), tf.TensorSpec([None], "int32")]
    traced = tf.function(run, input_signature=signature, autograph=False, jit_compile=mode == "xla")
    arrays = tf.constant(Batch((4, 0, 2)).padded), tf.constant([4, 0, 2])
    for got, expected in zip(traced(*arrays), run(*arrays), strict=True):
        assert_close(np.asarray(got), np.asarray(expected))
