"""Libraries that only some features need."""

import importlib.util

from seqloom_datasets.files import MissingExtraError
from seqloom_engine.log import log


def require(feature: str, *libraries: str) -> None:
    """Raise with an install line unless all can be imported. It names them, since our own packages are on no index."""
    if missing := [library for library in libraries if importlib.util.find_spec(library) is None]:
        names, line = " and ".join(missing), " ".join(missing)
        raise MissingExtraError(f"{feature} needs {names}. To install that: pip install {line}")


def use_lovely_tensors() -> None:
    """Have torch's tensors print as summaries. No result depends on that, so a missing library is no error."""
    try:
        importlib.import_module("lovely_tensors").monkey_patch()
    except ImportError as error:
        log.warning(f"use_lovely_tensors has no effect: {error}. To install that: pip install lovely-tensors")
