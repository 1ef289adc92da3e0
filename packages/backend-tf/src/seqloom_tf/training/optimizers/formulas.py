"""Optimizers with the names, keywords and formulas of ``torch.optim``, so that a config trains alike on both.

What depends on the rate or the number of steps is computed in Python, and enters the traced update as a few factors.
"""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from seqloom.backend import Array

Slots = Mapping[str, tf.Variable]


@dataclass(frozen=True, kw_only=True)
class Optimizer(ABC):
    """The settings of an optimizer, and its formula. ``OptimizerState`` keeps the slots, and applies the decay."""

    weight_decay: float = 0.0
    decoupled_weight_decay: bool = False
    """Shrink the parameter itself, and add nothing to its gradient."""
    maximize: bool = False

    @property
    @abstractmethod
    def slot_names(self) -> tuple[str, ...]:
        """The arrays that it keeps for each parameter. They start as zeros."""

    @abstractmethod
    def factors(self, rate: float, step: int) -> Sequence[float]:
        """The numbers that ``apply`` needs for a parameter's ``step``-th update, counted from 1."""

    @abstractmethod
    def apply(self, variable: tf.Variable, gradient: Array, slots: Slots, *factors: Array) -> None:
        """Update a parameter and its slots. All arguments have one dtype."""

    def shrinkage(self, rate: float, base_rate: float) -> float | None:
        """The share of a parameter that decays in one update, or None if the decay is added to the gradient."""
        return rate * self.weight_decay if self.decoupled_weight_decay else None


@dataclass(frozen=True, kw_only=True)
class SGD(Optimizer):
    momentum: float = 0.0
    dampening: float = 0.0
    nesterov: bool = False

    @property
    def slot_names(self) -> tuple[str, ...]:
        return ("momentum_buffer",) if self.momentum else ()

    def factors(self, rate: float, step: int) -> Sequence[float]:
        return rate, 1 if step == 1 else 1 - self.dampening

    def apply(self, variable: tf.Variable, gradient: Array, slots: Slots, *factors: Array) -> None:
        rate, intake = factors
        if self.momentum:
            velocity = slots["momentum_buffer"] * self.momentum + intake * gradient
            slots["momentum_buffer"].assign(velocity)
            gradient = gradient + self.momentum * velocity if self.nesterov else velocity
        variable.assign_sub(rate * gradient)


@dataclass(frozen=True, kw_only=True)
class _Moments(Optimizer):
    """An optimizer that keeps moving averages of the gradient and of its square."""

    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8

    @property
    def slot_names(self) -> tuple[str, ...]:
        return "exp_avg", "exp_avg_sq"

    def _averages(self, gradient: Array, slots: Slots) -> list[Array]:
        averages = []
        for name, beta, value in zip(self.slot_names, self.betas, (gradient, tf.square(gradient)), strict=False):
            averages.append(slots[name] + (1 - beta) * (value - slots[name]))
            slots[name].assign(averages[-1])
        return averages

    @property
    def _kernel_betas(self) -> list[float]:
        """The kernel computes ``1 - beta`` in float32. The bias corrections must undo that very number."""
        return [float(np.float32(beta)) for beta in self.betas]

    def _run_kernel(self, kernel: Any, variable: tf.Variable, gradient: Array, slots: Slots, *factors: Array) -> None:
        """Update by one of TensorFlow's Adam kernels, with the bias corrections folded into the rate and epsilon."""
        (rate, epsilon), (beta1, beta2) = factors, self._kernel_betas
        handles = {key: slots[name].handle for key, name in zip(("m", "v", "vhat"), self.slot_names, strict=False)}
        numbers = {"beta1": beta1, "beta2": beta2, "beta1_power": 0.0, "beta2_power": 0.0}
        constants = {key: tf.constant(number, variable.dtype) for key, number in numbers.items()}
        kernel(var=variable.handle, grad=gradient, lr=rate, epsilon=epsilon, **handles, **constants)


@dataclass(frozen=True, kw_only=True)
class Adam(_Moments):
    amsgrad: bool = False

    @property
    def slot_names(self) -> tuple[str, ...]:
        return (*super().slot_names, "max_exp_avg_sq") if self.amsgrad else super().slot_names

    def factors(self, rate: float, step: int) -> Sequence[float]:
        first, second = (1 - beta**step for beta in self._kernel_betas)
        # TensorFlow adds its epsilon before the bias correction, and torch after it.
        return rate * math.sqrt(second) / first, self.eps * math.sqrt(second)

    def apply(self, variable: tf.Variable, gradient: Array, slots: Slots, *factors: Array) -> None:
        kernel = tf.raw_ops.ResourceApplyAdamWithAmsgrad if self.amsgrad else tf.raw_ops.ResourceApplyAdam
        self._run_kernel(kernel, variable, gradient, slots, *factors)


@dataclass(frozen=True, kw_only=True)
class TfAdam(_Moments):
    """Adam, or with ``nesterov`` Nadam, by the formulas of TensorFlow 1."""

    nesterov: bool = False

    def factors(self, rate: float, step: int) -> Sequence[float]:
        first, second = (1 - beta**step for beta in self._kernel_betas)
        return rate * math.sqrt(second) / first, self.eps

    def apply(self, variable: tf.Variable, gradient: Array, slots: Slots, *factors: Array) -> None:
        kernel = functools.partial(tf.raw_ops.ResourceApplyAdam, use_nesterov=bool(self.nesterov))
        self._run_kernel(kernel, variable, gradient, slots, *factors)


@dataclass(frozen=True, kw_only=True)
class AdamW(Adam):
    weight_decay: float = 0.01
    decoupled_weight_decay: bool = True


@dataclass(frozen=True, kw_only=True)
class RAdam(_Moments):
    def factors(self, rate: float, step: int) -> Sequence[float]:
        first, second = (1 - beta**step for beta in self.betas)
        limit = 2 / (1 - self.betas[1]) - 1
        window = limit - 2 * step * (1 - second) / second
        if window <= 5:  # Too few gradients so far to trust their variance.
            return rate / first, 0, 1
        rectifier = math.sqrt((window - 4) * (window - 2) * limit / ((limit - 4) * (limit - 2) * window))
        return rate / first * rectifier * math.sqrt(second), 1, self.eps

    def apply(self, variable: tf.Variable, gradient: Array, slots: Slots, *factors: Array) -> None:
        (rate, trust, offset), (mean, square) = factors, self._averages(gradient, slots)
        variable.assign_sub(rate * mean / (trust * tf.sqrt(square) + offset))


@dataclass(frozen=True, kw_only=True)
class NAdam(_Moments):
    momentum_decay: float = 0.004

    def _momentum(self, step: int) -> float:
        return self.betas[0] * (1 - 0.5 * math.pow(0.96, step * self.momentum_decay))

    def factors(self, rate: float, step: int) -> Sequence[float]:
        product = 1.0
        for earlier in range(1, step + 1):
            if (product := product * self._momentum(earlier)) < 1e-17:  # From here on it is lost beside 1.
                break
        now, coming = self._momentum(step), self._momentum(step + 1)
        return rate * (1 - now) / (1 - product), rate * coming / (1 - product * coming), 1 - self.betas[1] ** step

    def apply(self, variable: tf.Variable, gradient: Array, slots: Slots, *factors: Array) -> None:
        (of_gradient, of_mean, correction), (mean, square) = factors, self._averages(gradient, slots)
        variable.assign_sub((of_gradient * gradient + of_mean * mean) / (tf.sqrt(square / correction) + self.eps))


@dataclass(frozen=True, kw_only=True)
class Lion(Optimizer):
    """Its decay always shrinks the parameter. ``decoupled_weight_decay`` makes that relative to the base rate."""

    betas: tuple[float, float] = (0.9, 0.99)

    @property
    def slot_names(self) -> tuple[str, ...]:
        return ("exp_avg",)

    def shrinkage(self, rate: float, base_rate: float) -> float:
        return rate * self.weight_decay / (base_rate if self.decoupled_weight_decay else 1)

    def factors(self, rate: float, step: int) -> Sequence[float]:
        return (rate,)

    def apply(self, variable: tf.Variable, gradient: Array, slots: Slots, *factors: Array) -> None:
        mean = slots["exp_avg"]
        change = gradient - mean
        variable.assign_sub(factors[0] * tf.sign(mean + (1 - self.betas[0]) * change))
        mean.assign_add((1 - self.betas[1]) * change)
