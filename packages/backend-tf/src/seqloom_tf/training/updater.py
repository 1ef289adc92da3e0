"""From gradients to changed parameters: accumulation, loss scaling, clipping and the optimizer."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from seqloom.backend import Array
from seqloom.errors import BackendError
from seqloom.training import UpdateRule, Weight, read_safetensors, refusals
from seqloom_tf.primitives import widened
from seqloom_tf.training.clipping import treat_gradients
from seqloom_tf.training.optimizers.state import OptimizerState, with_prefix
from seqloom_tf.training.replicas import Replicas
from seqloom_tf.training.scaler import LossScaler
from seqloom_tf.training.tracing import Graphs, Names


class Updater:
    """Holds the optimizer, the loss scale and the gradients that wait for the next update."""

    def __init__(
        self,
        rule: UpdateRule,
        replicas: Replicas,
        weights: Mapping[str, Weight],
        grad_scaler: Mapping[str, Any] | None,
    ):
        self._rule, self._replicas, self._parameters = rule, replicas, replicas.parameters
        if not self._parameters:
            raise refusals.no_parameters()
        for name, parameter in self._parameters.items():
            if parameter.is_trained and parameter.storage.dtype.is_complex:
                raise BackendError(f"TensorFlow cannot train the complex parameter {name}. Store its two parts.")
        self.graphs, self.scaler = Graphs(), LossScaler.from_option(grad_scaler)
        self._optimizer = OptimizerState(rule.optimizer, self._parameters, weights, self.graphs)
        self._is_alone = type(replicas) is Replicas
        has_stages = replace(rule, gradient_clip_raw_norm=False) != UpdateRule(optimizer=rule.optimizer)
        self._treats = has_stages or self.scaler.enabled or not self._is_alone
        """Otherwise ``_treat`` computes nothing, and is not worth the call of a graph."""
        self._pending: dict[str, Array] = {}
        self._before_last_batch: dict[str, Array] | None = None

    def set_learning_rate(self, rate: float) -> None:
        self._optimizer.rate = rate

    def begin_last_batch(self) -> None:
        """Set the pending gradients aside, if the rule needs those of the coming batch alone. It may come in parts."""
        if self._rule.gradient_clip_raw_norm and self._before_last_batch is None and self._is_alone:
            self._before_last_batch = dict(self._pending)

    def add(self, gradients: Mapping[str, Array]) -> None:
        """Add to the pending gradients. If that fails half way, they are as they were."""
        sums = {}
        if known := tuple(name for name in gradients if name in self._pending):
            sums = self.graphs.run(_sums, known, self._listed(self._pending, known), self._listed(gradients, known))
        self._pending |= {**gradients, **sums}

    def update(self, seed: int) -> float | None:
        """Apply the pending gradients. Returns their norm if the rule asks for it."""
        names = self._replicas.gradient_names(tuple(name for name in self._parameters if name in self._pending))
        own = self._listed(self._pending, names)
        earlier = self._listed(self._before_last_batch, names) if self._before_last_batch else []
        self._pending, self._before_last_batch = {}, None
        if not names:
            return None
        treat = partial(self.graphs.run, self._treat) if self._treats else self._treat
        scale = tf.constant(self.scaler.scale, tf.float64)
        gradients, finite, norm = treat(names, own, earlier, scale, tf.constant(seed, tf.int64))
        norm, overflow = None if norm is None else float(norm), finite is not None and not finite
        if self.scaler.enabled:
            self.scaler.record(overflow=overflow)
        if not overflow and (not self._rule.skip_nonfinite or math.isfinite(norm or 0)):
            self._optimizer.step(dict(zip(names, gradients, strict=True)))
        return norm

    def _listed(self, gradients: Mapping[str, Array], names: Names) -> list[Array]:
        return [gradients[n] if n in gradients else tf.zeros_like(self._parameters[n].storage) for n in names]

    def _treat(
        self, names: Names, gradients: list[Array], earlier: list[Array], scale: Array, seed: Array
    ) -> tuple[list[Array], Any, Any]:
        """Combine, unscale and clip. Also gives whether all was finite and the norm, where those matter."""
        gradients, earlier = self._replicas.combine([*map(widened, gradients)]), [*map(widened, earlier)]
        finite = None
        if self.scaler.enabled:
            gradients, earlier = ([x / tf.cast(scale, x.dtype) for x in arrays] for arrays in (gradients, earlier))
            finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(x)) for x in gradients])
        gradients, norm = treat_gradients(self._rule, gradients, earlier, seed)
        return gradients, finite, norm

    def end_epoch(self) -> None:
        self._pending = {}
        self._replicas.end_epoch()

    # State

    def export_state(self) -> dict[str, NDArray[Any]]:
        scaler = {"grad_scaler.state": np.array([self.scaler.scale, self.scaler.good_updates])}
        return self._optimizer.export_state() | (scaler if self.scaler.enabled else {})

    def import_state(self, path: Path) -> None:
        arrays = read_safetensors(path).arrays
        self._optimizer.import_state(arrays, path)
        if self.scaler.enabled and "grad_scaler.state" in arrays:
            scale, good_updates = arrays["grad_scaler.state"].tolist()
            self.scaler.scale, self.scaler.good_updates = scale, int(good_updates)

    def get_local_state(self) -> dict[str, NDArray[Any]]:
        gradients = {f"gradient.{name}": np.asarray(widened(x)) for name, x in self._pending.items()}
        return gradients | {f"parameter.{name}": array for name, array in self._replicas.own_arrays().items()}

    def set_local_state(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        for name, array in with_prefix("parameter", arrays).items():
            self._parameters[name].assign(array)
        gradients = with_prefix("gradient", arrays)
        self._pending = {name: tf.cast(x, self._parameters[name].dtype) for name, x in gradients.items()}


def _sums(names: Names, earlier: list[Array], later: list[Array]) -> dict[str, Array]:
    return {name: a + b for name, a, b in zip(names, earlier, later, strict=True)}
