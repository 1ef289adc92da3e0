"""The backend contract's primitives on torch."""

import math
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from seqloom.backend import Array, Backend, Scalar, Shape, Size
from seqloom.backend.dtypes import KINDS, TEXT, highest, lowest
from seqloom.backend.primitives import UNARY_OPS
from seqloom.errors import BackendError
from seqloom_torch.collective import sum_over_ranks
from seqloom_torch.kernels.selection import select_or_fill
from seqloom_torch.modes import is_exporting_onnx, is_watched

DTYPES: dict[str, torch.dtype] = {name: getattr(torch, name) for name, kind in KINDS.items() if kind != TEXT}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}

# Core asks about tracing in most ops, so these are called with nothing in between.
_is_compiling, _is_jit_tracing = torch.compiler.is_compiling, torch._C._is_tracing
_is_exporting = torch.compiler.is_exporting


def _extremum(of_tensors: Callable[..., Array], of_scalar: Callable[..., Array]) -> Callable[[Any, Any], Array]:
    def apply(a: Any, b: Any) -> Array:
        if not isinstance(a, torch.Tensor):
            return of_scalar(b, a)
        return of_tensors(a, b) if isinstance(b, torch.Tensor) else of_scalar(a, b)

    return apply


def _mod(a: Any, b: Any) -> Array:
    return (a if isinstance(a, torch.Tensor) else b.new_full((), a)) % b  # A scalar on the left has no derivative.


def _slice_needs_copy(*sizes: Size) -> bool:
    """Whether an exported slice with these bounds must not be a view.

    torch asks of a view whether it is contiguous, so the export would hold only while nothing is cut off, or only while
    something is. It does not ask that if a size follows from values, and the ONNX exporter drops the condition. In
    those two cases the copy would fail.
    """
    from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols  # This imports SymPy, which is slow.

    symbolic = [size for size in sizes if isinstance(size, torch.SymInt)]
    return bool(symbolic) and not has_free_unbacked_symbols(symbolic) and not is_exporting_onnx()


# From this many elements for each index, copying whole rows is faster than gathering elements.
_MIN_ROW_TO_COPY = 256

_UNARY = {op: getattr(torch, op.replace("is_finite", "isfinite")) for op in UNARY_OPS}
_BINARY: dict[str, Callable[[Any, Any], Array]] = {
    **{op: getattr(operator, op) for op in ("add", "sub", "mul", "truediv", "floordiv", "pow")},
    "mod": _mod,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "maximum": _extremum(torch.maximum, torch.clamp_min),
    "minimum": _extremum(torch.minimum, torch.clamp_max),
}


def _device(name: str | None) -> str | None:
    return "cuda" if name == "gpu" else name


class TorchPrimitives(Backend):
    """Everything that the contract requires. ``TorchBackend`` adds the fused kernels."""

    name = "torch"
    array_types = (torch.Tensor,)
    mutable_arrays = True

    def dtype(self, x: Array) -> str:
        return DTYPE_NAMES[x.dtype]

    def shape(self, x: Array) -> tuple[Size, ...]:
        return (*x.shape,)

    def to_numpy(self, x: Array) -> NDArray[Any]:
        if is_exporting_onnx():
            raise BackendError("a tensor has no values while torch exports. sl.scan, while_loop and cond need some.")
        values: NDArray[Any] = (x.float() if x.dtype == torch.bfloat16 else x).numpy(force=True)
        return values

    def from_numpy(self, values: NDArray[Any], device: str | None = None) -> Array:
        shareable = values.flags.writeable and min(values.strides, default=0) >= 0
        return self.to_device(torch.from_numpy(values if shareable else values.copy()), device)

    def full(self, shape: Shape, value: Scalar | Size, dtype: str, device: str | None = None) -> Array:
        if isinstance(value, torch.Tensor):  # A size under torch.jit.trace.
            return value.to(_device(device), DTYPES[dtype]).expand(tuple(shape))
        return torch.full(tuple(shape), value, dtype=DTYPES[dtype], device=_device(device))

    def arange(self, size: Size, dtype: str, device: str | None = None) -> Array:
        return torch.arange(size, dtype=DTYPES[dtype], device=_device(device))

    def cast(self, x: Array, dtype: str) -> Array:
        return x.to(DTYPES[dtype])

    def unary(self, op: str, x: Array) -> Array:
        return _UNARY[op](x)

    def binary(self, op: str, a: Array | Scalar, b: Array | Scalar) -> Array:
        return _BINARY[op](a, b)

    def where(self, condition: Array, a: Array | Scalar, b: Array | Scalar) -> Array:
        if isinstance(a, torch.Tensor) and not isinstance(b, torch.Tensor):
            return select_or_fill(condition, a, b)
        return torch.where(condition, a, b)

    def reduce(self, op: str, x: Array, axes: Sequence[int]) -> Array:
        axes = tuple(axes)
        if op == "sum":
            return torch.sum(x, axes, dtype=x.dtype)
        if op in ("any", "all"):
            return getattr(x, op)(axes)
        if not self.is_tracing() and any(x.shape[axis] == 0 for axis in axes):
            return x.sum(axes, dtype=x.dtype) + (lowest if op == "max" else highest)(self.dtype(x))
        return x.amax(axes) if op == "max" else x.amin(axes)

    def argmax(self, x: Array, axis: int) -> Array:
        return x.argmax(axis)

    def cumsum(self, x: Array, axis: int) -> Array:
        return x.cumsum(axis, dtype=x.dtype)

    def top_k(self, x: Array, k: Size) -> tuple[Array, Array]:
        values, indices = x.topk(k)
        return values, indices

    def argsort(self, x: Array) -> Array:
        if is_exporting_onnx():  # ONNX has no sort, but its TopK is stable.
            return x.sort(-1)[1]
        return x.argsort(dim=-1, stable=True)

    def matmul(self, a: Array, b: Array) -> Array:
        if a.is_cuda and not (a.is_floating_point() or a.is_complex()):  # CUDA has no product of integer matrices.
            return (a.unsqueeze(-1) * b.unsqueeze(-3)).sum(-2, dtype=a.dtype)
        return torch.matmul(a, b)

    def reshape(self, x: Array, shape: Shape) -> Array:
        return torch.reshape(x, shape)

    def transpose(self, x: Array, order: Sequence[int]) -> Array:
        return x.permute(order)

    def broadcast_to(self, x: Array, shape: Shape) -> Array:
        return x.expand(tuple(shape))

    def concat(self, xs: Sequence[Array], axis: int) -> Array:
        return torch.cat(list(xs), axis)

    def slice(self, x: Array, axis: int, start: Size, stop: Size, step: int = 1) -> Array:
        if step > 1 and isinstance(stop, torch.SymInt):  # Or a trace holds only for lengths with the same remainder.
            stop = torch.sym_min(stop, x.shape[axis])
        if _is_exporting() and _slice_needs_copy(start, stop, x.shape[axis]):
            return torch.slice_copy(x, axis, start, stop, step)
        return x[(slice(None),) * axis + (slice(start, stop, step),)]

    def take(self, x: Array, indices: Array, axis: int) -> Array:
        return torch.index_select(x, axis, indices)

    def take_along(self, x: Array, indices: Array, axis: int) -> Array:
        shape = [*x.shape]
        shape[axis] = indices.size(axis)
        row = math.prod(shape[axis + 1 :])
        if type(row) is int and row >= _MIN_ROW_TO_COPY and math.prod(indices.shape[axis + 1 :]) == 1:
            outer = x.shape[: axis + 1]
            rows = torch.arange(math.prod(outer), device=x.device).view(outer)
            rows = rows.gather(axis, indices.reshape(indices.shape[: axis + 1]).expand(shape[: axis + 1]))
            return x.flatten(0, axis).index_select(0, rows.flatten()).reshape(shape)
        return torch.gather(x, axis, torch.broadcast_to(indices.long(), shape))

    def scatter(self, op: str, x: Array, indices: Array, size: Size) -> Array:
        result = x.new_zeros((size, *x.shape[1:]))
        if op == "sum" and not is_exporting_onnx():
            return result.index_add_(0, indices, x)
        rows = indices.long().reshape(indices.shape + (1,) * (x.ndim - 1)).expand_as(x)
        if op == "sum":  # index_add would become ScatterND, which onnxruntime spreads over threads.
            return result.scatter_add(0, rows, x)
        # A start value that equals the result would take a share of the gradient, whatever include_self says.
        result = result.fill_((lowest if op == "max" else highest)(self.dtype(x)))
        return result.scatter_reduce(0, rows, x, "amax" if op == "max" else "amin")

    def nonzero(self, mask: Array) -> Array:
        return mask.nonzero()[:, 0]

    def random(self, distribution: str, shape: Shape, dtype: str, device: str | None = None) -> Array:
        draw = torch.rand if distribution == "uniform" else torch.randn
        return draw(tuple(shape), dtype=DTYPES[dtype], device=_device(device))

    def set_random_seed(self, seed: int) -> None:
        torch.manual_seed(seed)

    def get_random_state(self) -> dict[str, bytes]:
        states = {"cpu": torch.get_rng_state()}
        if torch.cuda.is_initialized():
            states["cuda"] = torch.cuda.get_rng_state()
        return {device: state.numpy().tobytes() for device, state in states.items()}

    def set_random_state(self, state: dict[str, bytes]) -> None:
        states = {device: torch.from_numpy(np.frombuffer(data, "uint8").copy()) for device, data in state.items()}
        torch.set_rng_state(states["cpu"])
        if "cuda" in states and torch.cuda.is_available():
            torch.cuda.set_rng_state(states["cuda"])

    def stop_gradient(self, x: Array) -> Array:
        return x.detach()

    def parameter(self, x: Array, trainable: bool) -> Array:
        return x.requires_grad_(trainable) if isinstance(x, torch.nn.Parameter) else torch.nn.Parameter(x, trainable)

    def assign(self, parameter: Array, value: Array) -> Array:
        with torch.no_grad():
            return parameter.copy_(value)

    def set_trainable(self, parameter: Array, trainable: bool) -> Array:
        return parameter.requires_grad_(trainable)

    def gradients(self, function: Callable[[list[Array]], Array], arrays: Sequence[Array]) -> list[Array]:
        with self.recording_gradients():
            leaves = [x.detach().clone().requires_grad_() for x in arrays]
            result = function(leaves)
            if not (leaves and result.requires_grad):
                return [torch.zeros_like(x) for x in leaves]
            return list(torch.autograd.grad(result, leaves, materialize_grads=True))

    def map_gradient(self, x: Array, function: Callable[[Array], Array]) -> Array:
        x = x.view_as(x)
        if x.requires_grad:
            x.register_hook(lambda gradient: None if gradient is None else function(gradient))
        return x

    def start_recording(self, x: Array) -> None:
        x.requires_grad_()

    def recorded_gradient(self, y: Array, x: Array, recording: object) -> Array | None:
        if not (y.requires_grad and x.requires_grad):
            return None
        return torch.autograd.grad(y, x, retain_graph=True, allow_unused=True)[0]

    def sum_over_processes(self, x: Array) -> Array:
        return sum_over_ranks(x)

    @contextmanager
    def recording_gradients(self) -> Iterator[None]:
        if torch.is_inference_mode_enabled():
            with torch.inference_mode(False), torch.enable_grad():
                yield
        else:
            with torch.enable_grad():
                yield

    def inference(self) -> AbstractContextManager[object]:
        return torch.inference_mode()

    def trainer_class(self) -> type[Any]:
        from seqloom_torch.training import TorchTrainer

        return TorchTrainer

    def device(self, x: Array) -> str:
        return "cpu" if x.is_cpu else str(x.device)

    def to_device(self, x: Array, device: str | None) -> Array:
        if device is None or (device == "cpu" and x.is_cpu):
            return x
        # A copy from the host need not wait for the device's earlier work. One to the host has to.
        return x.to(_device(device), non_blocking=device != "cpu")

    def is_tracing(self) -> bool:
        return _is_compiling() or _is_jit_tracing()

    def may_be_mistake(self, error: Exception) -> bool:
        # The tracers raise subclasses. A lack of memory on the CPU or in cuBLAS shows only in the message.
        if type(error) in (RuntimeError, NotImplementedError):
            return not any(words in str(error).lower() for words in ("alloc", "out of memory"))
        return super().may_be_mistake(error)

    def host_values(self, x: Array) -> NDArray[Any] | None:
        if self.is_tracing() or not torch._C._are_functorch_transforms_active():
            return super().host_values(x)
        # Inside torch.func, arrays are wrappers without memory. Under vmap, the values inside have a further axis.
        with torch._C._DisableFuncTorch():
            plain = torch.func.debug_unwrap(x)
            return self.to_numpy(plain) if plain.ndim == x.ndim else None

    def host_view(self, x: Array) -> NDArray[Any] | None:
        if is_watched() or type(x) is not torch.Tensor or (x.requires_grad and torch.is_grad_enabled()):
            return None
        return x.numpy() if x.is_cpu and x.dtype is not torch.bfloat16 else None

    def scope(self) -> Hashable:
        return "tracing" if _is_compiling() or _is_jit_tracing() else torch.is_inference_mode_enabled()

    def as_size(self, x: Array) -> Size:
        return x.item() if torch.compiler.is_compiling() else x

    def larger_size(self, a: Size, b: Size) -> Size:
        if isinstance(a, torch.Tensor) or isinstance(b, torch.Tensor):  # Sizes under torch.jit.trace.
            return self.binary("maximum", a, b)
        return max(a, b) if type(a) is type(b) is int else torch.sym_max(a, b)
