"""An optimizer's slots and step counts: how an update uses them, and their layout in a file."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

import seqloom as sl
from seqloom.backend import Array
from seqloom.errors import CheckpointError
from seqloom.training import OptimizerSpec, Weight, refusals
from seqloom_tf.primitives import widened
from seqloom_tf.training.optimizers.making import make_optimizer
from seqloom_tf.training.tracing import Graphs, Names

STATE_VERSION = 1


class OptimizerState:
    """Applies gradients to parameters. A parameter gets its state at its first update."""

    def __init__(
        self, spec: OptimizerSpec, parameters: Mapping[str, sl.Parameter], weights: Mapping[str, Weight], graphs: Graphs
    ):
        self._optimizer, self._parameters, self._graphs = make_optimizer(spec), parameters, graphs
        decayed = spec.decayed(weights.values())
        self._decayed = (parameters if decayed is None else decayed) if self._optimizer.weight_decay else ()
        self.rate = self._base_rate = spec.base_rate
        self._steps: dict[str, int] = {}
        self._slots: dict[str, dict[str, tf.Variable]] = {}
        self._wide_copies: dict[str, tf.Variable] = {}
        """Where parameters in half precision are updated. In theirs, a beta such as 0.999 would be 1."""

    def step(self, gradients: Mapping[str, Array]) -> None:
        """Make one update. As in torch, it counts only for the parameters that have a gradient."""
        by_step = defaultdict(list)
        for name in gradients:
            self._prepare(name)
            self._steps[name] += 1
            by_step[self._steps[name]].append(name)
        for step, names in by_step.items():
            numbers = tf.constant([self._shrinkage() or 0, *self._optimizer.factors(self.rate, step)], tf.float64)
            self._graphs.run(self._apply, tuple(names), [gradients[name] for name in names], numbers)

    def _shrinkage(self) -> float | None:
        return self._optimizer.shrinkage(self.rate, self._base_rate)

    def _apply(self, names: Names, gradients: list[Array], numbers: Array) -> None:
        optimizer = self._optimizer
        in_dtype = {dtype: tf.unstack(tf.cast(numbers, dtype)) for dtype in dict.fromkeys(x.dtype for x in gradients)}
        for name, gradient in zip(names, gradients, strict=True):
            shrinkage, *factors = in_dtype[gradient.dtype]
            variable = stored = self._parameters[name].storage
            if name in self._wide_copies:
                variable = self._wide_copies[name]
                variable.assign(tf.cast(stored, variable.dtype))
            gradient = -gradient if optimizer.maximize else gradient
            if name in self._decayed and self._shrinkage() is None:
                gradient += optimizer.weight_decay * variable
            elif name in self._decayed:
                variable.assign_sub(shrinkage * variable)
            optimizer.apply(variable, gradient, self._slots[name], *factors)
            if variable is not stored:
                stored.assign(tf.cast(variable, stored.dtype))

    def _prepare(self, name: str) -> None:
        if name in self._steps:
            return
        variable = self._parameters[name].storage
        zeros = widened(tf.zeros_like(variable))
        self._steps[name] = 0
        self._slots[name] = {slot: tf.Variable(zeros, trainable=False) for slot in self._optimizer.slot_names}
        if zeros.dtype != variable.dtype:
            self._wide_copies[name] = tf.Variable(zeros, trainable=False)

    def export_state(self) -> dict[str, NDArray[Any]]:
        """The arrays of an optimizer file. The first names the optimizer, and holds the version of this layout."""
        arrays = {f"optimizer.{type(self._optimizer).__name__}": np.array(STATE_VERSION)}
        for name, step in self._steps.items():
            arrays[f"step.{name}"] = np.array(step)
            arrays |= {f"{slot}.{name}": variable.numpy() for slot, variable in self._slots[name].items()}
        return arrays

    def import_state(self, arrays: Mapping[str, NDArray[Any]], path: Path) -> None:
        """Undo :meth:`export_state`."""
        kinds, own_kind = with_prefix("optimizer", arrays), type(self._optimizer).__name__
        if not kinds:
            raise refusals.no_optimizer_state(path)
        if own_kind not in kinds:
            raise refusals.other_optimizer(path, min(kinds), own_kind)
        if kinds[own_kind] > STATE_VERSION:
            raise CheckpointError(f"{path} has format version {kinds[own_kind]}, which needs a newer seqloom.")
        for name, step in with_prefix("step", arrays).items():
            saved = {slot: arrays.get(f"{slot}.{name}") for slot in self._optimizer.slot_names}
            if name not in self._parameters or any(
                array is None or array.shape != self._parameters[name].storage.shape for array in saved.values()
            ):
                raise refusals.other_parameter(path, name)
            self._prepare(name)
            self._steps[name] = int(step)
            for slot, variable in self._slots[name].items():
                variable.assign(tf.cast(saved[slot], variable.dtype))


def with_prefix(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """The entries whose keys are ``PREFIX.NAME``, by name."""
    return {key.partition(".")[2]: array for key, array in arrays.items() if key.partition(".")[0] == prefix}
