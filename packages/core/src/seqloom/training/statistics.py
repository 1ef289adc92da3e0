"""Undoing what a step does to a model's running statistics, for batches that are not part of the training."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from seqloom.backend import Array, Backend
from seqloom.nn.parameter import Parameter, watchers
from seqloom.training.weights import Weight

_LARGE = 2**16


class Statistic(NamedTuple):
    """An array that a step may assign to, such as a running mean, on a backend that assigns in place."""

    array: Array
    owner: Any
    is_auxiliary: bool = True
    """Any other, such as an average of weights, has to take each step on every rank, or the ranks would drift apart."""
    is_watched: bool = False
    """Whether to copy it only when ``Parameter.assign`` is about to change it."""

    @property
    def is_local(self) -> bool:
        """Whether it follows this rank's batches alone, unlike that of a distributed batch norm."""
        return self.is_auxiliary and getattr(self.owner, "distributed", False) is not True


def untrained(weights: Iterable[Weight]) -> list[Statistic]:
    """The weights that no optimizer updates, so that a step may.

    Large ones are mostly a frozen model, which is too costly to copy for nothing. So they are watched, unless they are
    auxiliary or a graph is known to assign to them.
    """
    statistics = []
    for weight in weights:
        if not weight.trainable and weight.name == weight.first_name:
            value, is_large = weight.value, math.prod(weight.shape) > _LARGE
            if isinstance(value, Parameter):
                is_watched = is_large and not (value.auxiliary or value._assigned_in_graph)
                statistics.append(Statistic(value.storage, weight.owner, value.auxiliary, is_watched))
            elif not is_large:
                statistics.append(Statistic(value, weight.owner, is_auxiliary=False))
    return statistics


@contextmanager
def keeping(backend: Backend, statistics: Iterable[Statistic]) -> Iterator[None]:
    """After the block, the ``statistics`` have their old values."""
    unique = {id(x.array): x for x in statistics}
    before = [(x.array, backend.to_numpy(x.array).copy()) for x in unique.values() if not x.is_watched]

    def save(parameter: Parameter) -> None:
        if (x := unique.pop(id(parameter.storage), None)) and x.is_watched:
            before.append((x.array, backend.to_numpy(x.array).copy()))

    watchers.append(save)
    try:
        yield
    finally:
        watchers.remove(save)
        for array, values in before:
            if not np.array_equal(backend.to_numpy(array), values):
                old = backend.from_numpy(values, backend.device(array))
                backend.assign(array, backend.cast(old, backend.dtype(array)))
