"""The contract between core and a framework, and the way that core finds its implementations."""

from seqloom.backend.dtypes import highest, lowest
from seqloom.backend.kernels import Backend
from seqloom.backend.primitives import CONTRACT_VERSION, Array, Scalar, Shape, Size
from seqloom.backend.registry import (
    BackendSpec,
    backend_of,
    get_backend,
    installed_backends,
    select_backend,
    select_backend_ctx,
)

__all__ = [
    "CONTRACT_VERSION",
    "Array",
    "Backend",
    "BackendSpec",
    "Scalar",
    "Shape",
    "Size",
    "backend_of",
    "get_backend",
    "highest",
    "installed_backends",
    "lowest",
    "select_backend",
    "select_backend_ctx",
]
