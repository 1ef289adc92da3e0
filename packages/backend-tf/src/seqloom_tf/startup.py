"""The backend's class, after importing TensorFlow in less time than that usually takes."""

import gc
import importlib
import sys
from contextlib import ExitStack
from types import ModuleType

_KERAS = "keras.src.optimizers"
"""TensorFlow imports this, and so all of Keras, to register its optimizers for SavedModels. ``tf.keras`` is lazy."""

with ExitStack() as stack:
    if gc.isenabled():  # The import makes a million objects that stay, which each collection would go through.
        gc.disable()
        stack.callback(gc.enable)
    if _KERAS not in sys.modules:
        sys.modules[_KERAS] = ModuleType(_KERAS)
        stack.callback(sys.modules.pop, _KERAS)
    importlib.import_module("tensorflow")

from seqloom_tf.kernels import TensorFlowBackend  # noqa: E402

__all__ = ["TensorFlowBackend"]
