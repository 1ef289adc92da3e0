"""The trainer contract on JAX, with the optimizers of optax."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

import seqloom as sl
from seqloom.backend import Array
from seqloom.errors import CheckpointError
from seqloom.training import Checkpoint, Feed, Progress, Scores, Step, StepInfo, Trainer, UpdateRule, objective
from seqloom_jax.optimizers import make_optimizer


class JaxTrainer(Trainer):
    """Takes the arrays out of the model, so that a step becomes a function of them that JAX can differentiate."""

    abilities = frozenset({"gradient_clip", "gradient_clip_global_norm"})

    _gradients: dict[str, Array]
    """The sum since the last update, by the name of the parameter."""

    def run_eagerly(self, step: Step, feed: Feed, info: StepInfo) -> sl.RunCtx:
        # JAX compiles each op for each shape. More padding makes the shapes few, and masked ops ignore it.
        data = {key: _pad_to_power_of_two(x) if key in feed.lengths else x for key, x in feed.data.items()}
        return super().run_eagerly(step, replace(feed, data=data), info)

    def start_training(self, rule: UpdateRule) -> None:
        self.refuse_unsupported(rule)
        weights = {name: w for name, w in self.weights().items() if w.trainable and name == w.first_name}
        self._parameters: dict[str, sl.Parameter] = {name: weight.value for name, weight in weights.items()}
        optimizer = make_optimizer(rule, weights)
        self._state, self._direction = optimizer.init(self._values()), jax.jit(optimizer.update)
        self._clear_gradients()

    def set_learning_rate(self, rate: float) -> None:
        self._rate = rate

    def train_step(
        self, step: Step, feed: Feed, info: StepInfo, *, counts: Mapping[str, float] | None, update_follows: bool
    ) -> Scores:
        captured = []

        def compute(values: dict[str, Array]) -> Array:
            self._set_values(values)
            ctx = self.run_eagerly(step, feed, info)
            scores = Scores.capture(ctx)
            captured.append(scores.with_arrays([float(jax.lax.stop_gradient(x)) for x in scores.arrays]))
            return objective(ctx, counts)

        values = self._values()
        try:
            gradients = jax.grad(compute)(values)
        finally:
            self._set_values(values)  # The model must not keep the tracers.
        self._gradients = jax.tree.map(jnp.add, self._gradients, gradients)
        return captured[0]

    def update(self, seed: int) -> None:
        values = self._values()
        direction, self._state = self._direction(self._gradients, self._state, values)
        self._set_values({name: value - self._rate * direction[name] for name, value in values.items()})
        self._clear_gradients()

    def end_epoch(self) -> None:
        self._clear_gradients()

    def save_optimizer(self, path: Path, progress: Progress) -> None:
        self.write_checkpoint(path, Checkpoint(_by_path(self._state), progress))

    def load_optimizer(self, path: Path) -> None:
        saved, own = self.read_checkpoint(path).arrays, _by_path(self._state)
        if {key: x.shape for key, x in saved.items()} != {key: x.shape for key, x in own.items()}:
            raise CheckpointError(f"{path} holds the state of another optimizer, model or backend.")
        self._state = jax.tree.unflatten(jax.tree.structure(self._state), [jnp.asarray(saved[key]) for key in own])

    def get_local_state(self) -> dict[str, NDArray[Any]]:
        return {name: np.asarray(gradient) for name, gradient in self._gradients.items()}

    def set_local_state(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._gradients = {name: jnp.asarray(gradient) for name, gradient in arrays.items()}

    def _values(self) -> dict[str, Array]:
        return {name: parameter.raw_tensor for name, parameter in self._parameters.items()}

    def _set_values(self, values: Mapping[str, Array]) -> None:
        for name, value in values.items():
            self._parameters[name].raw_tensor = value

    def _clear_gradients(self) -> None:
        self._gradients = jax.tree.map(jnp.zeros_like, self._values())


def _pad_to_power_of_two(x: NDArray[Any]) -> NDArray[Any]:
    width = x.shape[1]
    return np.pad(x, [(0, 0), (0, 2 ** (width - 1).bit_length() - width), *[(0, 0)] * (x.ndim - 2)])


def _by_path(tree: Any) -> dict[str, NDArray[Any]]:
    return {jax.tree_util.keystr(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}
