"""Devices."""

from seqloom import (
    copy_to_device,
    get_default_device,
    get_default_dim_size_device,
    set_default_device,
    set_default_device_ctx,
)

__all__ = [
    "copy_to_device",
    "get_default_device",
    "get_default_dim_size_device",
    "set_default_device",
    "set_default_device_ctx",
]
