"""Libraries that only some features need."""

import importlib.util

from seqloom.errors import ConfigError


def require(module: str, extra: str, feature: str) -> None:
    """Raise with the install line unless ``module`` can be imported."""
    if importlib.util.find_spec(module) is None:
        raise ConfigError(f"{feature} needs {module}. Install it with: pip install 'seqloom-engine[{extra}]'")
