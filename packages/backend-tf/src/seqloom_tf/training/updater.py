"""From gradients to changed parameters: accumulation, loss scaling, noise, clipping and the optimizer."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from seqloom.backend import Array
from seqloom.errors import CheckpointError, ConfigError
from seqloom.training import UpdateRule, Weight
from seqloom_tf.training.optimizers.making import make_optimizer
from seqloom_tf.training.replicas import Replicas
from seqloom_tf.training.scaler import LossScaler
from seqloom_tf.training.tracing import trace

Names = tuple[str, ...]

STATE_VERSION = 1


class Updater:
    """Holds the optimizer's state, the loss scale and the gradients that wait for the next update."""

    traces = True
    """Whether to work in graphs. An eager step may use other parameters each time, and each choice would need one."""

    def __init__(
        self,
        rule: UpdateRule,
        replicas: Replicas,
        weights: Mapping[str, Weight],
        grad_scaler: Mapping[str, Any] | None,
    ):
        self._rule, self._replicas, self._parameters = rule, replicas, replicas.parameters
        if not self._parameters:
            raise ConfigError(
                "The model has no parameters to train. Those in a plain list or dict are not found: use a ModuleList."
            )
        self._optimizer, self.scaler = make_optimizer(rule.optimizer), LossScaler.from_option(grad_scaler)
        decayed = rule.optimizer.decayed(weights.values())
        self._decayed = (self._parameters if decayed is None else decayed) if self._optimizer.weight_decay else ()
        self._is_alone = type(replicas) is Replicas
        has_stages = replace(rule, gradient_clip_raw_norm=False) != UpdateRule(optimizer=rule.optimizer)
        self._treats = has_stages or self.scaler.enabled or not self._is_alone
        """Otherwise ``_treat`` computes nothing, and is not worth the call of a graph."""
        self.rate = rule.optimizer.base_rate
        self.pending: dict[str, Array] = {}
        self._before_last_batch: dict[str, Array] | None = None
        self._steps: dict[str, int] = {}
        self._slots: dict[str, dict[str, tf.Variable]] = {}
        self._wide_copies: dict[str, tf.Variable] = {}
        self._graphs: dict[Hashable, Callable[..., Any]] = {}

    def forget_graphs(self) -> None:
        self._graphs.clear()

    def _run(self, function: Callable[..., Any], names: Names, *arrays: Any) -> Any:
        """``function(names, *arrays)``, traced once for each choice of parameters."""
        if not self.traces:
            return function(names, *arrays)
        if (key := (function, names, len(arrays))) not in self._graphs:
            specs = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), arrays)
            self._graphs[key] = trace(lambda *xs: function(names, *xs), specs)
        return self._graphs[key](*arrays)

    def begin_last_batch(self) -> None:
        """Set the pending gradients aside, if the rule needs those of the coming batch alone. It may come in parts."""
        if self._rule.gradient_clip_raw_norm and self._before_last_batch is None:
            self._before_last_batch = dict(self.pending) if self._is_alone else {}

    def add(self, gradients: Mapping[str, Array]) -> None:
        """Add to the pending gradients. If that fails half way, they are as they were."""
        sums = {}
        if known := tuple(name for name in gradients if name in self.pending):
            sums = self._run(_sums, known, *([of[name] for name in known] for of in (self.pending, gradients)))
        self.pending |= {**gradients, **sums}

    def update(self, seed: int) -> float | None:
        """Apply the pending gradients. Returns their norm if the rule asks for it."""
        pending, self.pending = self.pending, {}
        earlier, self._before_last_batch = self._before_last_batch, None
        names = self._replicas.gradient_names(tuple(name for name in self._parameters if name in pending))
        if not names:
            return None
        own = [pending.pop(name) if name in pending else tf.zeros_like(self._variable(name)) for name in names]
        scale = tf.constant(self.scaler.scale, tf.float64)
        arrays = [own, scale, tf.constant(seed, tf.int64)]
        if earlier:
            arrays.append([earlier[name] if name in earlier else tf.zeros_like(self._variable(name)) for name in names])
        treat = partial(self._run, self._treat) if self._treats else self._treat
        gradients, finite, norm = treat(names, *arrays)
        norm, overflow = None if norm is None else float(norm), finite is not None and not finite
        if self.scaler.enabled:
            self.scaler.record(overflow=overflow)
        if not overflow and (not self._rule.skip_nonfinite or math.isfinite(norm or 0)):
            self._step(dict(zip(names, gradients, strict=True)))
        return norm

    def _treat(
        self, names: Names, gradients: list[Array], scale: Array, seed: Array, earlier: list[Array] | None = None
    ) -> tuple[list[Array], Any, Any]:
        """Combine, unscale, add noise and clip. Also gives whether all was finite and the norm, where those matter."""
        rule, finite = self._rule, None
        gradients = self._replicas.combine([tf.cast(x, _computing_dtype(x)) for x in gradients])
        if self.scaler.enabled:
            gradients = [x / tf.cast(scale, x.dtype) for x in gradients]
            finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(x)) for x in gradients])
        raw = gradients
        if earlier:
            raw = [x - tf.cast(y, x.dtype) / tf.cast(scale, x.dtype) for x, y in zip(gradients, earlier, strict=True)]
        if rule.gradient_noise:
            draw = tf.random.stateless_truncated_normal
            gradients = [x + draw(x.shape, [seed, i], 0, rule.gradient_noise, x.dtype) for i, x in enumerate(gradients)]
        if rule.gradient_clip:
            gradients = [tf.clip_by_value(x, -rule.gradient_clip, rule.gradient_clip) for x in gradients]
        if rule.gradient_clip_norm:
            gradients = [tf.clip_by_norm(x, rule.gradient_clip_norm) for x in gradients]
        order = rule.log_grad_norm or (2 if rule.skip_nonfinite else 0)
        norm = _joint_norm(gradients, order) if order else None
        if rule.gradient_clip_global_norm:
            measured = raw if rule.gradient_clip_raw_norm else gradients
            length: Array = norm if order == 2 and measured is gradients else _joint_norm(measured, 2)
            factor = tf.minimum(rule.gradient_clip_global_norm / (length + 1e-6), 1)
            gradients = [x * tf.cast(factor, x.dtype) for x in gradients]
        if rule.gradient_nan_inf_filter:
            gradients = [tf.where(tf.math.is_finite(x), x, tf.zeros_like(x)) for x in gradients]
        return gradients, finite, norm

    def _step(self, gradients: Mapping[str, Array]) -> None:
        # As in torch, an update counts only for the parameters that have a gradient. Mostly that is one group.
        groups = defaultdict(list)
        for name in gradients:
            self._prepare(name)
            self._steps[name] += 1
            groups[self._steps[name]].append(name)
        for step, names in groups.items():
            numbers = tf.constant([self._shrinkage() or 0, *self._optimizer.factors(self.rate, step)], tf.float64)
            self._run(self._apply, tuple(names), [gradients[name] for name in names], numbers)

    def _shrinkage(self) -> float | None:
        return self._optimizer.shrinkage(self.rate, self._rule.optimizer.base_rate)

    def _apply(self, names: Names, gradients: list[Array], numbers: Array) -> None:
        optimizer = self._optimizer
        in_dtype = {dtype: tf.unstack(tf.cast(numbers, dtype)) for dtype in dict.fromkeys(x.dtype for x in gradients)}
        for name, gradient in zip(names, gradients, strict=True):
            shrinkage, *factors = in_dtype[gradient.dtype]
            variable = stored = self._variable(name)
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

    def _variable(self, name: str) -> tf.Variable:
        return self._parameters[name].storage

    def _prepare(self, name: str) -> None:
        """Make a parameter's state before its first update."""
        if name in self._steps:
            return
        variable = self._variable(name)

        def blank() -> tf.Variable:
            return tf.Variable(tf.zeros(variable.shape, _computing_dtype(variable)), trainable=False)

        self._steps[name], self._slots[name] = 0, {slot: blank() for slot in self._optimizer.slot_names}
        if _computing_dtype(variable) != variable.dtype:
            self._wide_copies[name] = blank()

    # State

    def export_state(self) -> dict[str, NDArray[Any]]:
        """The arrays of an optimizer file. The first names the optimizer, and holds the version of this layout."""
        arrays = {f"optimizer.{type(self._optimizer).__name__}": np.array(STATE_VERSION)}
        for name, step in self._steps.items():
            arrays[f"step.{name}"] = np.array(step)
            arrays |= {f"{slot}.{name}": variable.numpy() for slot, variable in self._slots[name].items()}
        if self.scaler.enabled:
            arrays["grad_scaler.state"] = np.array([self.scaler.scale, self.scaler.good_updates])
        return arrays

    def import_state(self, arrays: Mapping[str, NDArray[Any]], path: Path) -> None:
        """Undo :meth:`export_state`."""
        hint = "To go on with a new optimizer, start a training under another prefix, with import_model_train_epoch1."
        kinds, own_kind = with_prefix("optimizer", arrays), type(self._optimizer).__name__
        if not kinds:
            raise CheckpointError(f"{path} holds no optimizer state.")
        if own_kind not in kinds:
            raise CheckpointError(f"{path} is of the optimizer {min(kinds)}, but the config has {own_kind}. {hint}")
        if kinds[own_kind] > STATE_VERSION:
            raise CheckpointError(f"{path} has format version {kinds[own_kind]}, which needs a newer seqloom.")
        for name, step in with_prefix("step", arrays).items():
            saved = {slot: arrays.get(f"{slot}.{name}") for slot in self._optimizer.slot_names}
            if name not in self._parameters or any(
                array is None or array.shape != self._variable(name).shape for array in saved.values()
            ):
                raise CheckpointError(f"{path} and the config's optimizer disagree about the parameter {name}. {hint}")
            self._prepare(name)
            self._steps[name] = int(step)
            for slot, variable in self._slots[name].items():
                variable.assign(tf.cast(saved[slot], variable.dtype))
        if self.scaler.enabled and "grad_scaler.state" in arrays:
            scale, good_updates = arrays["grad_scaler.state"].tolist()
            self.scaler.scale, self.scaler.good_updates = scale, int(good_updates)


def with_prefix(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """The entries whose keys are ``PREFIX.NAME``, by name."""
    return {key.partition(".")[2]: array for key, array in arrays.items() if key.partition(".")[0] == prefix}


def _computing_dtype(x: Array) -> tf.DType:
    """In half precision, a beta such as 0.999 would be 1."""
    return tf.float32 if x.dtype.size == 2 else x.dtype


def _sums(names: Names, earlier: list[Array], later: list[Array]) -> dict[str, Array]:
    return {name: a + b for name, a, b in zip(names, earlier, later, strict=True)}


def _joint_norm(arrays: list[Array], order: float) -> Array:
    if order == 2:  # tf.norm is ten ops for each array, which takes seconds to trace.
        return tf.sqrt(2 * tf.add_n([tf.cast(tf.nn.l2_loss(x), tf.float64) for x in arrays]))
    return tf.norm([tf.cast(tf.norm(tf.reshape(x, [-1]), order), tf.float64) for x in arrays], order)
