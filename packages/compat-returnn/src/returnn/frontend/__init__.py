"""``returnn.frontend`` is seqloom's own interface. Its submodules are imported when they are first used."""

import importlib
import pkgutil
import sys
from types import ModuleType

import seqloom
from returnn.frontend import _names
from returnn.frontend._missing import MissingSubmodules, missing_name
from seqloom import *  # noqa: F403

__all__ = seqloom.__all__

globals().update(build_dict=_names.build_dict, audio=importlib.import_module(f"{__name__}.audio"))
sys.meta_path.append(MissingSubmodules)


def __getattr__(name: str) -> ModuleType:
    if any(module.name == name for module in pkgutil.iter_modules(sys.modules[__name__].__path__)):
        return importlib.import_module(f"{__name__}.{name}")
    raise missing_name(__name__, name, __all__)
