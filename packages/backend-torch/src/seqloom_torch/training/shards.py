"""Tensors that FSDP has split over the ranks. Each function leaves an ordinary tensor as it is."""

from typing import Any

import torch


def is_sharded(tensor: torch.Tensor) -> bool:
    return hasattr(tensor, "full_tensor")  # Importing DTensor, to ask isinstance, takes a second.


def whole(tensor: Any) -> torch.Tensor:
    """The shards of all ranks, put together. All ranks must call this."""
    result: torch.Tensor = tensor.full_tensor() if is_sharded(tensor) else tensor
    return result


def local(tensor: Any) -> torch.Tensor:
    """This rank's shard. Outside autograd, writing to it changes ``tensor``."""
    result: torch.Tensor = tensor.to_local() if is_sharded(tensor) else tensor
    return result


def sharded_like(parameter: Any, value: torch.Tensor) -> torch.Tensor:
    """``value``, which every rank has, split as ``parameter`` is, if it has that shape."""
    if not is_sharded(parameter) or value.shape != parameter.shape:
        return value
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(value, parameter.device_mesh, parameter.placements, src_data_rank=None)
