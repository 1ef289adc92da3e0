"""The backend's random numbers, which owe nothing to TensorFlow's global seed."""

import functools
import secrets

import numpy as np
import tensorflow as tf

from seqloom.backend import Array


class RandomStream:
    """A seed and the number of draws since, from which stateless ops compute each draw.

    The two are in a variable, so a traced function draws afresh in each call and in each turn of a loop, and gets the
    numbers that it would get eagerly.
    """

    @functools.cached_property
    def _position(self) -> Array:
        with tf.init_scope():
            return tf.Variable([secrets.randbits(63), 0], dtype=tf.int64, trainable=False, name="random_stream")

    def draw(self, distribution: str, shape: Array, dtype: str) -> Array:
        """Floats from "uniform" or "normal"."""
        if not tf.compat.v1.executing_eagerly_outside_functions():  # A session cannot reach an eager variable.
            return getattr(tf.random, distribution)(shape, dtype=dtype)
        self._position.assign_add([0, 1], read_value=False)
        return getattr(tf.random, f"stateless_{distribution}")(shape, self._position.read_value(), dtype=dtype)

    def restart(self, seed: int | Array) -> None:
        """Go to the start of the numbers for ``seed``, which may be an int64 tensor."""
        self._position.assign(tf.convert_to_tensor([seed, 0], tf.int64), read_value=False)

    def tell(self) -> bytes:
        """Where the stream stands."""
        return bytes(self._position.numpy().astype("<i8").data)

    def seek(self, position: bytes) -> None:
        """Go back to a result of ``tell``."""
        self._position.assign(np.frombuffer(position, "<i8"), read_value=False)
