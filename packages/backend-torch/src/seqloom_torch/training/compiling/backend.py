"""What the torch backend does differently while a step is traced."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import torch

from seqloom.backend import Array, Backend, Size
from seqloom.errors import NotTraceableError
from seqloom.training.compilation import round_up
from seqloom_torch.backend import TorchBackend
from seqloom_torch.collective import in_group
from seqloom_torch.training.compiling.attention import ShiftRows, attend_by_offsets, is_short
from seqloom_torch.training.compiling.opaque import opaque
from seqloom_torch.training.compiling.tracer import Tracer

T = TypeVar("T")

ROW_COUNTS_PER_DOUBLING = 8
_EAGER = TorchBackend()


def _rounded_rows(count: torch.Tensor) -> int:
    return round_up(int(count), ROW_COUNTS_PER_DOUBLING)


class TracingBackend(TorchBackend):
    """It gets sizes and conditions from the tracer, and leaves kernels that plan on the host to an eager backend."""

    tracer: Tracer
    rounds: bool

    def scope(self) -> Hashable:
        return self.tracer

    def packing_pays(self, x: Array) -> bool:
        return bool(x.is_cpu)

    def as_size(self, x: Array) -> Size:
        return self.tracer.read(x)

    def room_for(self, rows: Size) -> Size:
        return self.tracer.read(torch.full((), rows), _rounded_rows) if self.rounds else rows

    def larger_size(self, a: Size, b: Size) -> Size:
        # The answer hardly ever differs between batches. Assuming it keeps maxima out of all later shapes.
        return max(b, a) if isinstance(b, int) else max(a, b)

    def nonzero(self, mask: Array) -> Array:
        return torch.nonzero_static(mask, size=self.tracer.read(mask.sum()))[:, 0]

    def cond(self, condition: Array, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
        return if_true() if self.tracer.read(condition) else if_false()

    def while_loop(self, *_: Any, **__: Any) -> list[Array]:
        raise NotTraceableError("a loop cannot be compiled on torch")

    def sum_over_processes(self, x: Array) -> Array:
        if in_group():  # The compiler might order such sums differently by rank.
            raise NotTraceableError("a sum over the processes cannot be compiled on torch")
        return x

    def _plainly_eager(self) -> bool:
        return not torch.is_autocast_enabled("cpu")  # The backward pass is traced too, so autograd functions work.

    def attention(self, query: Array, keys: Array, values: Array, **options: Any) -> Array:
        kernel = Backend.attention if query.is_cpu and is_short(keys.shape[-2]) else TorchBackend.attention
        return kernel(self, query, keys, values, **options)

    def attends_ragged(self, x: Array, width: Size, *, fused: bool) -> bool:
        return super().attends_ragged(x, width, fused=fused) or (x.is_cpu and not is_short(width))

    def ragged_attention(
        self, query: Array, keys: Array, values: Array, offsets: tuple[Array, Array], widths: Any, **options: Any
    ) -> Array | None:
        if (result := super().ragged_attention(query, keys, values, offsets, widths, **options)) is not None:
            return result
        if not query.is_cpu:
            return None
        by_distance = [x.to(query.dtype) for x in options.pop("by_distance", None) or ()]
        kernel = partial(attend_by_offsets, _EAGER, **options)
        like = query.new_empty(*query.shape[:2], values.shape[2])
        return opaque(kernel, [query, keys, values, *offsets, *by_distance], [like])[0]

    def shift_rows(self, x: Array, keys: Size) -> Array:
        return ShiftRows.apply(x, keys)

    def conv(self, x: Array, weight: Array, bias: Array | None, **options: Any) -> Array:
        kernel: Callable[..., Array] = partial(super().conv, **options)
        fixed = all(isinstance(size, int) for margins in options["padding"] for size in margins)
        if not (x.is_cpu and options["groups"] > 1 and self._plainly_eager() and fixed):
            return kernel(x, weight, bias)
        # The fast depthwise gradient has a filter as long as the input, and inductor compiles for one filter size.
        with torch.no_grad():
            shape = kernel(x, weight, None).shape
        (y,) = opaque(lambda x, weight: [_EAGER.conv(x, weight, None, **options)], [x, weight], [x.new_empty(shape)])
        return y if bias is None else y + bias

    def ctc_loss(self, scores: Array, *rest: Array, blank: int, normalize: bool) -> Array:
        kernel = partial(_EAGER.ctc_loss, blank=blank, normalize=normalize)
        like = scores.new_empty(scores.shape[0], dtype=torch.promote_types(scores.dtype, torch.float32))
        return opaque(lambda *arrays: [kernel(*arrays)], [scores, *rest], [like])[0]

    def lstm(
        self, x: Array, lengths: Array, h: Array, c: Array, ff_weight: Array, rec_weight: Array, bias: Array | None
    ) -> tuple[Array, Array, Array]:
        bias = ff_weight.new_zeros(ff_weight.shape[0]) if bias is None else bias
        x, h, c = (array.to(ff_weight.dtype) for array in (x, h, c))  # The call runs outside of autocast.
        likes = [x.new_empty(shape) for shape in ((x.shape[0], *h.shape), h.shape, c.shape)]
        y, h, c = opaque(_EAGER.lstm, [x, lengths, h, c, ff_weight, rec_weight, bias], likes)
        return y, h, c


@contextmanager
def tracing(backend: Backend, tracer: Tracer, rounds: bool) -> Iterator[None]:
    """Make ``backend`` a tracing one. Every tensor of the model refers to this one object, so it changes its class."""
    own_class, compiler = type(backend), vars(torch.compiler)
    was_compiling, compiler["_is_compiling_flag"] = compiler["_is_compiling_flag"], True
    backend.__class__ = TracingBackend
    vars(backend).update(tracer=tracer, rounds=rounds)
    try:
        yield
    finally:
        backend.__class__, compiler["_is_compiling_flag"] = own_class, was_compiling
        del vars(backend)["tracer"], vars(backend)["rounds"]
