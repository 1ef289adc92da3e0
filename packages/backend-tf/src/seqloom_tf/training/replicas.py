"""How the ranks keep their copies of a model in step."""

import logging
from collections.abc import Mapping
from typing import Any

import tensorflow as tf
from numpy.typing import NDArray

import seqloom as sl
from seqloom.backend import Array
from seqloom.training import ProcessGroup
from seqloom_tf.primitives import as_float64
from seqloom_tf.training.group import TensorFlowGroup


class Replicas:
    """A single process, which has nothing to keep in step."""

    def __init__(self, parameters: Mapping[str, sl.Parameter]):
        self.parameters = parameters

    def joint_counts(self, counts: Mapping[str, Any], weight: Array) -> Mapping[str, Array] | None:
        """The normalisers of the ranks' joint batch, or None if each has its own. A filler's ``weight`` is 0."""
        return None

    def gradient_names(self, own: tuple[str, ...]) -> tuple[str, ...]:
        """The parameters that have a gradient on some rank."""
        return own

    def combine(self, gradients: list[Array]) -> list[Array]:
        """The gradients of all ranks together. This can be traced."""
        return gradients

    def end_epoch(self) -> None:
        """Make the ranks equal."""

    def own_arrays(self) -> dict[str, NDArray[Any]]:
        """The parameters that may differ from those of rank 0 in mid-epoch."""
        return {}


class DataParallel(Replicas):
    """The gradients are combined before each update. Running statistics are each rank's own until the epoch ends."""

    def __init__(self, parameters: Mapping[str, sl.Parameter], group: TensorFlowGroup, *, joint_batch: bool):
        super().__init__(parameters)
        self._group, self._joint_batch = group, joint_batch
        for parameter in parameters.values():
            group.broadcast(parameter.storage)

    def joint_counts(self, counts: Mapping[str, Any], weight: Array) -> Mapping[str, Array] | None:
        if not self._joint_batch:
            return None
        names = sorted(counts)
        own = tf.stop_gradient([as_float64(counts[name]) for name in names])
        return dict(zip(names, tf.unstack(self._group.cluster.sum(own * weight)), strict=True))

    def gradient_names(self, own: tuple[str, ...]) -> tuple[str, ...]:
        used = set().union(*self._group.gather(own))
        return tuple(name for name in self.parameters if name in used)

    def combine(self, gradients: list[Array]) -> list[Array]:
        totals = self._group.sum_each(gradients)
        return totals if self._joint_batch else [total / self._group.size for total in totals]

    def end_epoch(self) -> None:
        for parameter in self._auxiliary().values():
            self._group.broadcast(parameter.storage)

    def own_arrays(self) -> dict[str, NDArray[Any]]:
        own = self._auxiliary() if self._group.rank else {}
        return {name: parameter.backend.to_numpy(parameter.storage) for name, parameter in own.items()}

    def _auxiliary(self) -> dict[str, sl.Parameter]:
        return {name: parameter for name, parameter in self.parameters.items() if parameter.auxiliary}


def replicate(parameters: Mapping[str, sl.Parameter], group: ProcessGroup) -> Replicas:
    """Prepare ``parameters`` for training in ``group``."""
    if not isinstance(group, TensorFlowGroup) or (distribution := group.distribution) is None:
        return Replicas(parameters)
    ignored = sorted(distribution.extra)
    if distribution.reduce_type != "grad":
        ignored.append(f"reduce_type {distribution.reduce_type!r}")
    if ignored:
        logging.getLogger("seqloom").warning(
            f"Of the option distributed, TensorFlow ignores {', '.join(ignored)}. "
            "Each rank holds the whole model, and the gradients are combined for each update."
        )
    return DataParallel(parameters, group, joint_batch=distribution.joint_batch)
