"""Masking floats quickly on the CPU.

``torch.where`` is not vectorised there, and takes several times as long as a product. A product with the mask would
keep NaN, so this works on the bits.
"""

import math
from typing import Any

import torch

from seqloom.backend import Array, Scalar
from seqloom_torch.modes import is_watched

# Below this many elements, the Python overhead of an autograd function outweighs the gain.
_MIN_ELEMENTS = 32_768
# For small arrays, converting the number would be half of the work.
with torch.inference_mode(False):
    _COMMON_VALUES = {value: torch.tensor(value, dtype=torch.float32, device="cpu") for value in (0.0, -math.inf)}


def _keep(x: torch.Tensor, bits: torch.Tensor) -> torch.Tensor:
    return (x.view(torch.int32) & bits).view(torch.float32)


class _SelectOrFill(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, condition: torch.Tensor, value: Scalar) -> torch.Tensor:
        ctx.save_for_backward(condition)
        result = _keep(x, condition.to(torch.int32).neg_())
        if value != 0:
            result.view(torch.int32).bitwise_or_(torch.where(condition, 0.0, float(value)).float().view(torch.int32))
        return result.detach()  # Autograd forbids writing to a view that a custom function returns.

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return select_or_fill(ctx.saved_tensors[0], grad, 0.0), None, None


def _can_use_bits(condition: torch.Tensor, x: torch.Tensor) -> bool:
    if is_watched():
        return False
    return condition.ndim == x.ndim and all(m in (1, n) for m, n in zip(condition.shape, x.shape, strict=True))


def select_or_fill(condition: torch.Tensor, x: torch.Tensor, value: Scalar) -> Array:
    """``torch.where(condition, x, value)``."""
    if torch.compiler.is_compiling() or not x.is_cpu or x.dtype is not torch.float32:
        return torch.where(condition, x, value)
    if x.numel() >= _MIN_ELEMENTS and _can_use_bits(condition, x):
        return _SelectOrFill.apply(x, condition, value)
    return torch.where(condition, x, _COMMON_VALUES.get(value, value))
