"""The ways in which the ranks keep their copies of a model in step."""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from seqloom.errors import ConfigError
from seqloom.training import Distribution, ProcessGroup
from seqloom_torch.training.shards import is_sharded, local

T = TypeVar("T")


class Replicas:
    """A single process, which has nothing to keep in step."""

    combines_gradients = False
    """Whether the backward pass averages the gradients over the ranks."""

    def __init__(self, module: torch.nn.Module, group: ProcessGroup):
        self.module, self.group = module, group

    def differentiating(self, *, update_follows: bool) -> AbstractContextManager[object]:
        """The context of a forward and a backward pass."""
        return nullcontext()

    def compute_objective(self, compute: Callable[[], torch.Tensor]) -> torch.Tensor:
        """Run the forward pass of a training step."""
        return compute()

    def infer(self, compute: Callable[[], T]) -> T:
        """Run a forward pass without gradients."""
        return compute()

    def before_update(self) -> None:
        """Complete the gradients."""

    def after_update(self) -> None:
        """Follow up on an update."""

    def norm(self, gradients: Sequence[torch.Tensor], order: float) -> torch.Tensor:
        """The joint norm of the whole gradients."""
        return torch.nn.utils.get_total_norm(gradients, order)

    def end_epoch(self, slots: Iterable[torch.Tensor]) -> None:
        """Make the ranks equal. ``slots`` is the optimizer's state."""
        if self.group.size > 1:
            _broadcast(self.module.buffers())

    def own_tensors(self, slots: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """What may differ from rank 0 in mid-epoch, apart from gradients, by name."""
        return dict(self.module.named_buffers(prefix="buffer")) if self.group.rank else {}

    def resumed(self, *, with_gradients: bool) -> None:
        """Take up the work in mid-epoch."""


class _Caller(torch.nn.Module):
    """DDP and FSDP act around a module's ``forward``, whereas a step function may call any method of the model."""

    def __init__(self, model: torch.nn.Module):
        super().__init__()
        self.model = model

    def forward(self, compute: Callable[[], Any]) -> Any:
        return compute()


class DataParallel(Replicas):
    """``DistributedDataParallel`` averages the gradients during the backward pass that precedes an update."""

    combines_gradients = True

    def __init__(self, module: torch.nn.Module, group: ProcessGroup, distribution: Distribution, device: torch.device):
        super().__init__(module, group)
        wrapper_class = distribution.extra.get("class", torch.nn.parallel.DistributedDataParallel)
        options = {"device_ids": None if device.type == "cpu" else [device], **distribution.extra.get("options", {})}
        self._wrapper = wrapper_class(_Caller(module), **options)

    def differentiating(self, *, update_follows: bool) -> AbstractContextManager[object]:
        return nullcontext() if update_follows else self._wrapper.no_sync()

    def compute_objective(self, compute: Callable[[], torch.Tensor]) -> torch.Tensor:
        objective: torch.Tensor = self._wrapper(compute)
        return objective

    def resumed(self, *, with_gradients: bool) -> None:
        # Between the batches of one update, DDP does not hand out the buffers of rank 0.
        self._wrapper.require_forward_param_sync = not any(self.group.gather(with_gradients))


class Averaged(Replicas):
    """Each rank trains on its own, and every few updates the parameters are averaged."""

    def __init__(self, module: torch.nn.Module, group: ProcessGroup, distribution: Distribution, device: torch.device):
        super().__init__(module, group)
        self._interval, self._updates = distribution.param_sync_step, torch.zeros((), dtype=torch.int64)
        _broadcast(module.parameters())

    def after_update(self) -> None:
        if self._updates.add_(1) % self._interval == 0:
            self._average(self.module.parameters())

    def end_epoch(self, slots: Iterable[torch.Tensor]) -> None:
        # Only rank 0 saves its optimizer, so a restart is exact only if the others have the same.
        slots = list(slots)
        self._average(self.module.parameters())
        if len(set(self.group.gather(len(slots)))) == 1:
            self._average(slot for slot in slots if slot.ndim)
            _broadcast(slot for slot in slots if not slot.ndim)
        self._updates.zero_()
        super().end_epoch(slots)

    def own_tensors(self, slots: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        others = dict(self.module.named_parameters(prefix="parameter")) | slots if self.group.rank else {}
        return {"updates": self._updates, **others, **super().own_tensors(slots)}

    def _average(self, tensors: Iterable[torch.Tensor]) -> None:
        for tensor in tensors:
            if tensor.is_floating_point() and (tensor.requires_grad or not isinstance(tensor, torch.nn.Parameter)):
                dist.all_reduce(tensor.detach())
                tensor.detach().div_(self.group.size)


class Sharded(Replicas):
    """FSDP2 splits parameters, gradients and optimizer state. It refuses scalars, so each rank keeps those whole."""

    combines_gradients = True

    def __init__(self, module: torch.nn.Module, group: ProcessGroup, distribution: Distribution, device: torch.device):
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import fully_shard

        super().__init__(module, group)
        _broadcast([*module.parameters(), *module.buffers()])
        self._unsharded = [p for p in module.parameters() if p.ndim == 0 or not p.is_floating_point()]
        options = {"mesh": init_device_mesh(device.type, (group.size,)), **distribution.extra.get("options", {})}
        self._wrapper: Any = fully_shard(_Caller(module), ignored_params=set(self._unsharded), **options)

    def compute_objective(self, compute: Callable[[], torch.Tensor]) -> torch.Tensor:
        objective: torch.Tensor = self._wrapper(compute)
        return objective

    def infer(self, compute: Callable[[], T]) -> T:
        results: list[T] = []
        self._wrapper(lambda: results.append(compute()))
        self._wrapper.reshard()  # In training, the backward pass does this.
        return results[0]

    def before_update(self) -> None:
        used = self.group.gather([parameter.grad is not None for parameter in self._unsharded])
        for parameter, *used_on_ranks in zip(self._unsharded, *used, strict=True):
            if any(used_on_ranks):
                parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
                dist.all_reduce(parameter.grad.div_(self.group.size))

    def norm(self, gradients: Sequence[torch.Tensor], order: float) -> torch.Tensor:
        own = [local(gradient) for gradient in gradients if is_sharded(gradient) or self.group.rank == 0]
        norms = self.group.gather(float(super().norm([shard for shard in own if shard.numel()], order)))
        norm: torch.Tensor = torch.linalg.vector_norm(torch.tensor(norms), order)
        return norm


def replicate(module: torch.nn.Module, group: ProcessGroup, device: torch.device) -> Replicas:
    """Prepare ``module`` for training in ``group``. Sharding replaces its parameter objects."""
    if (distribution := group.distribution) is None:
        return Replicas(module, group)
    if ignored := sorted(distribution.extra.keys() - {"backend", "class", "options"}):
        logging.getLogger("seqloom").warning(f"Of the option distributed, torch ignores {', '.join(ignored)}.")
    if "class" in distribution.extra and distribution.reduce_type != "grad":
        raise ConfigError('distributed["class"] replaces DistributedDataParallel, so it needs the reduce_type "grad".')
    kind = {"grad": DataParallel, "param": Averaged, "shard": Sharded}[distribution.reduce_type]
    return kind(module, group, distribution, device)


def _broadcast(tensors: Iterable[torch.Tensor]) -> None:
    for tensor in tensors:
        dist.broadcast(tensor.detach(), src=0)
