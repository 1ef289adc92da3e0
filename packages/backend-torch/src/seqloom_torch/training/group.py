"""The processes that ``torchrun`` has started."""

import datetime
import os
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from seqloom.errors import ConfigError
from seqloom.training import Distribution, ProcessGroup, refusals

T = TypeVar("T")


class TorchGroup(ProcessGroup):
    """Tensors travel in torch's default group. Python values have a gloo group, so they never wait for a GPU."""

    def __init__(self, distribution: Distribution):
        timeout = datetime.timedelta(seconds=distribution.timeout_sec)
        self._owns_default_group = not dist.is_initialized()
        if self._owns_default_group:
            if "RANK" not in os.environ:
                raise ConfigError(
                    "The config asks for distributed training, but no launcher has started this process. "
                    "Use: torchrun --standalone --nproc-per-node N -m seqloom_engine train CONFIG"
                )
            default = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() and dist.is_nccl_available() else "gloo"
            dist.init_process_group(distribution.extra.get("backend", default), timeout=timeout)
        self._host = dist.new_group(backend="gloo", timeout=timeout)
        self.rank, self.size, self.distribution = dist.get_rank(), dist.get_world_size(), distribution

    def gather(self, value: T) -> list[T]:
        values: list[Any] = [None] * self.size
        try:
            dist.all_gather_object(values, value, group=self._host)
        except RuntimeError as error:
            raise refusals.lost_rank(self.rank, error) from error
        return values

    def close(self) -> None:
        self.gather(None)
        dist.destroy_process_group(None if self._owns_default_group else self._host)
