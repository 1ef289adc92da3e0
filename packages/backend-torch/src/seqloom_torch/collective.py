"""A sum over the ranks of a run, for use inside a model."""

from typing import Any

import torch
import torch.distributed as dist


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
        total = x.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> torch.Tensor:
        return sum_over_ranks(gradient)


def sum_over_ranks(x: torch.Tensor) -> torch.Tensor:
    """The sum of ``x`` over all ranks, whose gradient is summed too. Outside a process group it is ``x``."""
    return _Sum.apply(x) if dist.is_available() and dist.is_initialized() else x
