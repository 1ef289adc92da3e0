"""Making tensors from Python values and raw arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqloom.backend import Backend, backend_of, get_backend
from seqloom.backend.dtypes import check_dtype
from seqloom.errors import ArgumentError, DimError
from seqloom.tensor.axes import show_dims
from seqloom.tensor.defaults import dtype_of_scalar, get_default_device
from seqloom.tensor.dim import Dim, as_dims
from seqloom.tensor.tensor import Tensor


def convert_to_tensor(
    value: Any,
    *,
    dims: Sequence[Dim] | None = None,
    dtype: str | None = None,
    sparse_dim: Dim | None = None,
    feature_dim: Dim | None = None,
    shape: Sequence[Dim] | None = None,
    device: str | None = None,
    keep_scalar_on_cpu: bool = False,
    name: str | None = None,
    _backend: Backend | None = None,
) -> Tensor:
    """Wrap a framework's array, or copy a number, list or NumPy array to the selected backend. Tensors pass through.

    Without ``dims`` (or its older name ``shape``) each axis gets a new static dim. Python numbers become bool, int32 or
    the default float dtype; lists and arrays keep NumPy's dtype.
    """
    dims = shape if dims is None else dims
    dims = None if dims is None else as_dims(dims)
    if isinstance(value, Tensor):
        if dims is not None and set(dims) != set(value.dims):
            raise DimError(f"convert_to_tensor got {value}, which does not have the dims {show_dims(dims)}.")
        return value
    if dtype is not None:
        check_dtype(dtype)
    if isinstance(value, list | tuple):
        value = _rectangular(value)
    if isinstance(value, str) or (isinstance(value, np.ndarray) and value.dtype.kind in "USO"):
        backend, raw = get_backend("numpy"), np.asarray(value)
    elif isinstance(value, np.ndarray | np.generic):
        backend, values = _backend or get_backend(), np.array(value)
        on_host = keep_scalar_on_cpu and not values.ndim
        raw = backend.from_numpy(values, device or ("cpu" if on_host else get_default_device()))
    elif isinstance(value, bool | int | float | complex):
        backend, device = _backend or get_backend(), device or ("cpu" if keep_scalar_on_cpu else get_default_device())
        raw = backend.full((), value, dtype or dtype_of_scalar(value), device)
    else:
        backend = backend_of(value)
        raw = backend.to_device(value, device)
    if dtype is not None and dtype != backend.dtype(raw):
        raw = backend.cast(raw, dtype)
    if dims is None:
        sizes = [size if isinstance(size, int) else None for size in backend.shape(raw)]
        dims = [Dim(size, name=f"axis{axis}") for axis, size in enumerate(sizes)]
    return Tensor(name or "constant", dims, sparse_dim=sparse_dim, feature_dim=feature_dim, raw_tensor=raw)


def _rectangular(items: Sequence[Any]) -> NDArray[Any]:
    try:
        values = np.array(items)
    except ValueError as error:
        raise ArgumentError(
            "convert_to_tensor needs lists of one length. Pad the sequences, and give their lengths to the Dim of "
            "that axis."
        ) from error
    if values.dtype.kind == "O":
        raise ArgumentError("convert_to_tensor needs a list of numbers or of strings. To join tensors, use sl.stack.")
    return values
