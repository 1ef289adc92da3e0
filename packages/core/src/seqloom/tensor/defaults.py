"""The device and the dtypes of new tensors."""

from collections.abc import Iterator
from contextlib import contextmanager

from seqloom.backend.dtypes import is_float_dtype
from seqloom.errors import DTypeError

_device: str | None = None
_float_dtype = "float32"


def get_default_device() -> str | None:
    """Where new tensors are made. None leaves that to the backend."""
    return _device


def set_default_device(device: str | None) -> None:
    """Make new tensors on that device from now on."""
    global _device
    _device = None if device is None else str(device)


@contextmanager
def set_default_device_ctx(device: str | None) -> Iterator[None]:
    """``set_default_device`` inside a ``with`` block."""
    previous = _device
    set_default_device(device)
    try:
        yield
    finally:
        set_default_device(previous)


def get_default_float_dtype() -> str:
    """The dtype of new parameters and of Python floats."""
    return _float_dtype


def set_default_float_dtype(dtype: str) -> None:
    """Change the default float dtype from now on."""
    global _float_dtype
    if not is_float_dtype(dtype):
        raise DTypeError(f'the default float dtype must be one such as "float32" or "bfloat16", not {dtype!r}.')
    _float_dtype = dtype


@contextmanager
def set_default_float_dtype_ctx(dtype: str) -> Iterator[None]:
    """``set_default_float_dtype`` inside a ``with`` block."""
    previous = _float_dtype
    set_default_float_dtype(dtype)
    try:
        yield
    finally:
        set_default_float_dtype(previous)


def get_default_int_dtype() -> str:
    """The dtype of Python ints and of labels."""
    return "int32"


def get_default_array_index_dtype() -> str:
    """The dtype of positions."""
    return "int32"


def get_default_dim_size_device() -> str:
    """Where the sizes of dims are kept: always on the host, so that no step has to read them back."""
    return "cpu"


def dtype_of_scalar(value: object) -> str:
    """The dtype that a Python scalar gets on its own."""
    for python_type, dtype in ((bool, "bool"), (int, "int32"), (float, _float_dtype), (complex, "complex64")):
        if isinstance(value, python_type):
            return dtype
    raise DTypeError(f"expected a Tensor or a number, but got {type(value).__name__}.")
