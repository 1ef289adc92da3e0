"""The backend's class, after importing TensorFlow in less time than that usually takes."""

import gc
import importlib
import sys
from contextlib import ExitStack
from types import ModuleType

_KERAS = "keras.src.optimizers"
"""TensorFlow imports this, and so all of Keras, but takes nothing from it: ``tf.keras`` is loaded on first use."""


def _import_without_keras(name: str) -> ModuleType:
    """The stand-in is there only during the import, and only if the real module is not."""
    with ExitStack() as stack:
        if gc.isenabled():  # The import makes a million objects that stay, which each collection would go through.
            gc.disable()
            stack.callback(gc.enable)
        if _KERAS not in sys.modules:
            sys.modules[_KERAS] = ModuleType(_KERAS)
            stack.callback(sys.modules.pop, _KERAS)
        return importlib.import_module(name)


TensorFlowBackend = _import_without_keras("seqloom_tf.backend").TensorFlowBackend
