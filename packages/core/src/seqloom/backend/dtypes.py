"""Dtypes are strings. They mix by torch's rules on every backend."""

import math

import numpy as np

from seqloom.errors import DTypeError

BOOL, INT, FLOAT, COMPLEX, TEXT = range(5)

KINDS = {
    "bool": BOOL,
    **dict.fromkeys(["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"], INT),
    **dict.fromkeys(["float16", "bfloat16", "float32", "float64"], FLOAT),
    **dict.fromkeys(["complex64", "complex128"], COMPLEX),
    **dict.fromkeys(["string", "object"], TEXT),
}
HALF_PRECISION = ("float16", "bfloat16")
SCALAR_KINDS: dict[type, int] = {bool: BOOL, int: INT, float: FLOAT, complex: COMPLEX, str: TEXT}


def check_dtype(dtype: str) -> str:
    """Return ``dtype`` if it is the name of one."""
    if not isinstance(dtype, str) or dtype not in KINDS:
        raise DTypeError(f"{dtype!r} is not a dtype. Give one of these strings: {', '.join(KINDS)}.")
    return dtype


def is_float_dtype(dtype: str) -> bool:
    """Whether ``dtype`` is a real floating-point type."""
    return KINDS.get(dtype) == FLOAT


def promote(a: str, b: str) -> str:
    """The dtype in which values of these two are combined."""
    if a == b:
        return a
    if KINDS[a] != KINDS[b]:
        return a if KINDS[a] > KINDS[b] else b
    a, b = ("float32" if dtype in HALF_PRECISION else dtype for dtype in (a, b))
    return np.promote_types(a, b).name


def lowest(dtype: str) -> bool | int | float:
    """The value of a dtype that no other is below: False, the least integer or ``-inf``."""
    kind = KINDS[dtype]
    return False if kind == BOOL else int(np.iinfo(dtype).min) if kind == INT else -math.inf


def highest(dtype: str) -> bool | int | float:
    """The value of a dtype that no other is above: True, the greatest integer or ``inf``."""
    kind = KINDS[dtype]
    return True if kind == BOOL else int(np.iinfo(dtype).max) if kind == INT else math.inf
