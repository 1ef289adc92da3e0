"""Functions that are given by some of their points."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from seqloom.errors import ArgumentError
from seqloom.nn.arguments import require_input
from seqloom.nn.module import Module
from seqloom.nn.parameter import Parameter
from seqloom.ops.arithmetic import maximum, minimum, not_equal, where
from seqloom.ops.indexing import gather
from seqloom.ops.reduce import reduce_sum
from seqloom.run_ctx import get_run_ctx
from seqloom.tensor import Dim, Tensor, cast


class PiecewiseLinear(Module):
    """Interpolates between the points ``{x: y, ...}``, and is constant outside them."""

    def __init__(self, points: Mapping[float, float]) -> None:
        if not points:
            raise ArgumentError(f"{type(self).__name__} needs at least one point.")
        self.points_dim = Dim(len(points), name="points")
        keys, values = np.array(sorted(points.items()), "float64").T
        self._keys = Parameter([self.points_dim], "float32", auxiliary=True, initial=keys)
        self._values = Parameter([self.points_dim], "float32", auxiliary=True, initial=values)

    def __call__(self, x: Tensor) -> Tensor:
        """The function's value for each element."""
        require_input(x)
        x, dim = cast(x, self._keys.dtype).to_device(self._keys.device), self.points_dim
        passed = reduce_sum(cast(x >= self._keys, "int32"), axis=dim)
        ends = maximum(passed - 1, 0), minimum(passed, dim.width - 1)
        x0, x1, y0, y1 = (gather(row, indices=end, axis=dim) for row in (self._keys, self._values) for end in ends)
        inside = x1 > x0
        offset = where(inside | not_equal(x, x), x - x0, 0.0)  # NaN is in no interval, but must not become a number.
        return y0 + (y1 - y0) * offset / where(inside, x1 - x0, 1.0)


class PiecewiseLinearStepwiseScheduler(PiecewiseLinear):
    """A ``PiecewiseLinear`` function of the training step."""

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        """The scalar for the current step. It takes any arguments, to stand in for a function of them."""
        return super().__call__(get_run_ctx().get_step_tensor())
