"""Libraries that only some features need."""

import importlib.util

from seqloom.errors import ConfigError
from seqloom_engine.log import log


def require(module: str, extra: str, feature: str) -> None:
    """Raise with the install line unless ``module`` can be imported."""
    if importlib.util.find_spec(module) is None:
        raise ConfigError(f"{feature} needs {module}. Install it with: pip install 'seqloom-engine[{extra}]'")


def use_lovely_tensors() -> None:
    """Have torch's tensors print as summaries. No result depends on that, so a missing library is no error."""
    try:
        importlib.import_module("lovely_tensors").monkey_patch()
    except ImportError as error:
        log.warning(f"use_lovely_tensors has no effect: {error}. Install it with: pip install lovely-tensors")
