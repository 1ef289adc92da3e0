"""Default dtypes."""

from seqloom import (
    get_default_array_index_dtype,
    get_default_float_dtype,
    get_default_int_dtype,
    is_float_dtype,
    set_default_float_dtype,
    set_default_float_dtype_ctx,
)

__all__ = [
    "get_default_array_index_dtype",
    "get_default_float_dtype",
    "get_default_int_dtype",
    "is_float_dtype",
    "set_default_float_dtype",
    "set_default_float_dtype_ctx",
]
