"""Eager gradients for code that opens no tape of its own."""

import weakref

import tensorflow as tf

from seqloom.backend import Array

_open_tapes: dict["weakref.ref[Recording]", tf.GradientTape] = {}


class Recording:
    """A tape that watches one array, at least for as long as this object lives."""

    def __init__(self, x: Array) -> None:
        # A finaliser cannot do this: it may run while TensorFlow walks over its tapes, which then crashes.
        for owner in [owner for owner in _open_tapes if owner() is None]:
            _open_tapes.pop(owner).__exit__(None, None, None)
        self._tape = _open_tapes[weakref.ref(self)] = tf.GradientTape(persistent=True, watch_accessed_variables=False)
        self._tape.__enter__().watch(x)

    def gradient(self, y: Array, x: Array) -> Array | None:
        """The gradient of ``y`` by the watched array. Recording goes on afterwards."""
        with self._tape.stop_recording():
            return self._tape.gradient(y, x)
