"""``returnn.frontend`` is seqloom's own interface. Its submodules are imported when they are first used."""

import importlib
import pkgutil
import sys
from types import ModuleType

import seqloom
from returnn._missing import missing_attribute
from returnn.frontend import _names
from seqloom import *  # noqa: F403

__all__ = seqloom.__all__

globals().update(build_dict=_names.build_dict, audio=importlib.import_module(f"{__name__}.audio"))


def __getattr__(name: str) -> ModuleType:
    if any(module.name == name for module in pkgutil.iter_modules(sys.modules[__name__].__path__)):
        return importlib.import_module(f"{__name__}.{name}")
    raise missing_attribute(__name__, name, __all__)
