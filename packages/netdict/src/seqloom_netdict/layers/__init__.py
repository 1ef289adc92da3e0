"""The built-in layer classes. Importing them registers them, so that a user's own come later and can replace them."""

from seqloom_netdict.layers import (
    attention,
    basic,
    combining,
    convolution,
    dump,
    normalization,
    recurrent,
    reshaping,
    selection,
    signals,
)
from seqloom_netdict.registry import register_layer

__all__ = [
    "attention",
    "basic",
    "combining",
    "convolution",
    "dump",
    "normalization",
    "recurrent",
    "register_layer",
    "reshaping",
    "selection",
    "signals",
]
