"""Calls that the compiler does not look into, for kernels that need the values of lengths.

They run eagerly in the middle of a compiled step, under autograd, and the step's backward half collects the gradients.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from seqloom.errors import NotTraceableError

Kernel = Callable[..., Sequence[torch.Tensor]]

# A graph holds only a kernel's place in this list. That is the same in each run, so the compiler's cache stays valid.
_kernels: list[Kernel] = []
_recorded: dict[int, tuple[list[torch.Tensor], Sequence[torch.Tensor]]] = {}


def _copy(x: torch.Tensor, dtype: torch.dtype | None = None) -> torch.Tensor:
    """Compiled code reuses its buffers, so it must share none with what autograd has saved."""
    return x.detach().to(dtype or x.dtype, memory_format=torch.contiguous_format, copy=True)


@contextmanager
def _autograd_on() -> Iterator[None]:
    """Inside an operator, torch's dispatcher passes autograd by."""
    keys: Any = torch._C.DispatchKey
    excluded: Any = torch._C._SetExcludeDispatchKeyGuard
    with excluded(keys.AutogradFunctionality, False), excluded(keys.ADInplaceOrView, False):
        yield


def _forward(key: int, operands: list[torch.Tensor], wanted: list[int], likes: list[torch.Tensor]) -> list[Any]:
    operands = [_copy(x).requires_grad_(place in wanted) for place, x in enumerate(operands)] if wanted else operands
    with _autograd_on(), torch.set_grad_enabled(bool(wanted)):
        results = _kernels[key](*operands)
    if wanted:
        _recorded[key] = [operands[place] for place in wanted], results
    return [_copy(result, like.dtype) for result, like in zip(results, likes, strict=True)]


def _backward(key: int, gradients: list[torch.Tensor], after: torch.Tensor, likes: list[torch.Tensor]) -> list[Any]:
    operands, results = _recorded.pop(key)
    if not any(result.requires_grad for result in results):
        return [x.new_zeros(x.shape) for x in operands]
    with _autograd_on():
        found = torch.autograd.grad(results, operands, gradients, materialize_grads=True)
    return [_copy(gradient) for gradient in found]


def _blanks(*arguments: Any) -> list[torch.Tensor]:
    return [like.new_empty(like.shape) for like in arguments[-1]]


_library: Any = torch.library.Library("seqloom", "FRAGMENT")
for _name, _kernel, _arguments in (
    ("opaque", _forward, "int key, Tensor[] operands, int[] wanted, Tensor[] likes"),
    ("opaque_backward", _backward, "int key, Tensor[] gradients, Tensor after, Tensor[] likes"),
):
    _library.define(f"{_name}({_arguments}) -> Tensor[]", tags=(torch.Tag.cudagraph_unsafe,))
    _library.impl(_name, _kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(f"seqloom::{_name}", _blanks, lib=_library)


class _Opaque(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, key: int, wanted: list[int], likes: list[torch.Tensor], *operands: torch.Tensor) -> Any:
        results = torch.ops.seqloom.opaque(key, list(operands), wanted, likes)
        ctx.key, ctx.wanted, ctx.count, ctx.is_spent = key, wanted, len(operands), False
        ctx.save_for_backward(results[0], *(operands[place].new_empty(operands[place].shape) for place in wanted))
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        if ctx.is_spent or torch.is_grad_enabled():
            raise NotTraceableError("it differentiates twice through a kernel that runs eagerly, such as CTC")
        (after, *likes), ctx.is_spent = ctx.saved_tensors, True
        found = torch.ops.seqloom.opaque_backward(ctx.key, list(gradients), after, likes)
        return None, None, None, *map(dict(zip(ctx.wanted, found, strict=True)).get, range(ctx.count))


def opaque(kernel: Kernel, operands: Sequence[torch.Tensor], likes: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    """Trace ``kernel(*operands)`` as one call. Its results have the shapes, dtypes and devices of ``likes``."""
    _kernels.append(kernel)
    wanted = [place for place, x in enumerate(operands) if x.requires_grad and torch.is_grad_enabled()]
    results: Sequence[torch.Tensor] = _Opaque.apply(len(_kernels) - 1, wanted, list(likes), *operands)
    return results
