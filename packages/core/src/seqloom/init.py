"""Initialisers. Assigning one to ``parameter.initial`` draws the parameter's values::

    layer.weight.initial = sl.init.Normal(0.02)

The values are drawn in an initialiser's own ``dtype``, if it has one, and then converted to the parameter's.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

from seqloom.errors import ArgumentError
from seqloom.ops.checks import one_of
from seqloom.ops.random import random
from seqloom.tensor import Dim, Tensor, cast
from seqloom.tensor.axes import calling_op

__all__ = ["Glorot", "He", "HeNormal", "HeUniform", "Normal", "ParamInit", "VarianceScaling"]

# The standard deviation of a standard normal distribution that is cut at two deviations.
_TRUNCATED_STDDEV = 0.8796256610342398


class ParamInit(ABC):
    """A rule for initial values. A subclass defines ``__call__``."""

    @abstractmethod
    def __call__(
        self, dims: Sequence[Dim], dtype: str, sparse_dim: Dim | None = None, device: str | None = None
    ) -> Tensor:
        """Draw values with these dims."""


class Normal(ParamInit):
    """Normal values around 0. ``truncated`` cuts them at two deviations, and does not make up for that."""

    def __init__(self, stddev: float, *, truncated: bool = True, dtype: str | None = None) -> None:
        _require_not_negative("stddev", stddev)
        self.stddev, self.truncated, self.dtype = stddev, truncated, dtype

    def __call__(
        self, dims: Sequence[Dim], dtype: str, sparse_dim: Dim | None = None, device: str | None = None
    ) -> Tensor:
        distribution = "truncated_normal" if self.truncated else "normal"
        values = random(dims, distribution=distribution, stddev=self.stddev, dtype=self.dtype or dtype, device=device)
        return cast(values, dtype)


class VarianceScaling(ParamInit):
    """Values with the variance ``scale / fan``.

    ``mode`` is "fan_in", "fan_out" or "fan_avg". ``distribution`` is "uniform", "untruncated_normal", or "normal" and
    "truncated_normal", which are the same. A matrix is ``[in, out]``, and a filter ``[out, in, window...]``.
    """

    scale = 1.0
    mode = "fan_in"
    distribution = "truncated_normal"

    def __init__(
        self,
        scale: float | None = None,
        mode: str | None = None,
        distribution: str | None = None,
        dtype: str | None = None,
    ) -> None:
        distributions = ("uniform", "normal", "truncated_normal", "untruncated_normal")
        self.scale = self.scale if scale is None else scale
        _require_not_negative("scale", self.scale)
        self.mode = one_of("mode", mode or self.mode, ("fan_in", "fan_out", "fan_avg"))
        self.distribution = one_of("distribution", distribution or self.distribution, distributions)
        self.dtype = dtype

    def __call__(
        self, dims: Sequence[Dim], dtype: str, sparse_dim: Dim | None = None, device: str | None = None
    ) -> Tensor:
        fan_in, fan_out = _fans([dim.width for dim in dims])
        fan = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}[self.mode]
        stddev = math.sqrt(self.scale / max(1, fan))
        if self.distribution == "uniform":
            bound = math.sqrt(3) * stddev
            values = random(dims, distribution="uniform", bound=bound, dtype=self.dtype or dtype, device=device)
            return cast(values, dtype)
        truncated = self.distribution != "untruncated_normal"
        normal = Normal(stddev / _TRUNCATED_STDDEV if truncated else stddev, truncated=truncated, dtype=self.dtype)
        return normal(dims, dtype, sparse_dim, device)


def _require_not_negative(argument: str, value: float) -> None:
    if not value >= 0:
        raise ArgumentError(f"{calling_op()} needs a number from 0 up for {argument}, but got {value!r}.")


def _fans(shape: list[int]) -> tuple[int, int]:
    if len(shape) < 2:
        return math.prod(shape), math.prod(shape)
    if len(shape) == 2:
        return shape[0], shape[1]
    window = math.prod(shape[2:])
    return shape[1] * window, shape[0] * window


class Glorot(VarianceScaling):
    """Uniform, by the mean of both fans. The default of all weights."""

    mode, distribution = "fan_avg", "uniform"


class He(VarianceScaling):
    """Truncated normal, for layers that a ReLU follows."""

    scale, distribution = 2.0, "normal"


class HeNormal(He):
    """The same as ``He``."""


class HeUniform(He):
    """``He`` with uniform values."""

    distribution = "uniform"
