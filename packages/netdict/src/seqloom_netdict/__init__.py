"""Models that are given as RETURNN's ``network`` dicts, and their TensorFlow checkpoints."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seqloom_netdict.checkpoint.bundle import read_variables
    from seqloom_netdict.errors import NetworkError
    from seqloom_netdict.layer import Layer
    from seqloom_netdict.layers import register_layer
    from seqloom_netdict.network import Network
    from seqloom_netdict.schema import Source

__version__ = "0.1.0"
__all__ = ["Layer", "Network", "NetworkError", "Source", "read_variables", "register_layer"]

_HOMES = {
    "Layer": "layer",
    "Network": "network",
    "NetworkError": "errors",
    "Source": "schema",
    "read_variables": "checkpoint.bundle",
    "register_layer": "layers",
}


def __getattr__(name: str) -> Any:
    """Import on first use, because every program that looks for plugins imports this package."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
