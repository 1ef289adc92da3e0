"""The NumPy arrays that datasets deliver."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def dtype_name(dtype: np.dtype[Any]) -> str:
    """NumPy's name, or ``"string"`` for any kind of text."""
    return "string" if dtype.kind in "OSUT" else dtype.name
