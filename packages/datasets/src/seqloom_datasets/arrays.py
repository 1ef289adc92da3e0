"""The NumPy arrays that datasets deliver."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqloom.errors import DataError

Array = NDArray[Any]


def dtype_name(dtype: np.dtype[Any]) -> str:
    """NumPy's name, or ``"string"`` for any kind of text."""
    return "string" if dtype.kind in "OSUT" else dtype.name


def by_key(seq: Any) -> Mapping[str, Any]:
    """What a user's code gave as a sequence, if it has the form of one."""
    if not hasattr(seq, "items"):
        raise DataError(f"A sequence must be a dict of arrays by key, such as {{'data': array}}, not {seq!r:.80}.")
    arrays: Mapping[str, Any] = seq
    return arrays
