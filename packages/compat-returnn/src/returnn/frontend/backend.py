"""Choosing a backend."""

from seqloom import (
    get_selected_backend,
    is_executing_eagerly,
    select_backend,
    select_backend_numpy,
    select_backend_tf,
    select_backend_torch,
)

__all__ = [
    "get_selected_backend",
    "is_executing_eagerly",
    "select_backend",
    "select_backend_numpy",
    "select_backend_tf",
    "select_backend_torch",
]
