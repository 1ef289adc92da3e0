"""A sum over the ranks of a run, for use inside a model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist

_is_idle = False


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
        total = x.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        return _Sum.apply(gradient)


def in_group() -> bool:
    """Whether this process has joined others."""
    return dist.is_available() and dist.is_initialized()


@contextmanager
def idling() -> Iterator[None]:
    """Inside the block, this rank adds zeros to each sum."""
    global _is_idle
    _is_idle = True
    try:
        yield
    finally:
        _is_idle = False


def sum_over_ranks(x: torch.Tensor) -> Any:
    """The sum of ``x`` over all ranks, whose gradient is summed too. Outside a process group it is ``x``."""
    if not in_group():
        return x
    # New zeros would have no gradient, and the others wait for this rank in the backward pass too.
    return _Sum.apply(x.masked_fill(x.new_ones((), dtype=torch.bool), 0) if _is_idle else x)
