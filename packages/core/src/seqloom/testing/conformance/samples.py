"""Inputs for the checks. They are the same in every run."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Values: TypeAlias = NDArray[Any]

FLOATS = ("float32", "float64")
PRECISIONS = (*FLOATS, "float16")
INTS = ("int32", "int64")
NUMBERS = (*FLOATS, *INTS)
DTYPES = (*NUMBERS, "bool")
INF, NAN = math.inf, math.nan


def sample(*shape: int, dtype: str = "float32", seed: int = 0) -> Values:
    """Distinct numbers of both signs, or random bools.

    Floats lie within (-2, 2) and keep away from 0 and from each other, where functions have kinks.
    """
    size, rng = math.prod(shape), np.random.default_rng([seed, *shape])
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    ranks = rng.permutation(size) - size // 2
    values = ranks + (ranks >= 0) if "int" in dtype else (ranks + rng.uniform(0.2, 0.8, size)) * 4 / (size + 1)
    return values.astype(dtype).reshape(shape)


def floats(*values: Any) -> Values:
    """A float32 array of these numbers or rows."""
    return np.array(values, "float32")


class OnHost(np.ndarray[Any, Any]):
    """``array.view(OnHost)`` stays on the CPU, whatever the device under test."""
