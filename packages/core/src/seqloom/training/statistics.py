"""Undoing what a step does to a model's running statistics, for batches that are not part of the training."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from seqloom.backend import Array, Backend


class Statistic(NamedTuple):
    """An array that a step may assign to, such as a running mean, on a backend that assigns in place."""

    array: Array
    owner: Any

    @property
    def is_joint(self) -> bool:
        """Whether it follows the batches of all ranks, as in a distributed batch norm."""
        return getattr(self.owner, "distributed", False) is True


@contextmanager
def keeping(backend: Backend, statistics: Iterable[Statistic]) -> Iterator[None]:
    """After the block, the ``statistics`` have their old values."""
    before = [(array, backend.to_numpy(array).copy()) for array, _ in statistics]
    try:
        yield
    finally:
        for array, values in before:
            if not np.array_equal(backend.to_numpy(array), values):
                old = backend.from_numpy(values, backend.device(array))
                backend.assign(array, backend.cast(old, backend.dtype(array)))
