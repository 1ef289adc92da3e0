"""The references in NumPy that several files of tests need."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from seqloom.testing.conformance.samples import INF, Values


def logsumexp(x: Values, axes: Sequence[int]) -> Any:
    return np.logaddexp.reduce(x, tuple(axes), initial=-INF)


def log_softmax(x: Values, axis: int) -> Any:
    return x - np.expand_dims(logsumexp(x, [axis]), axis)
