"""Recording a step as ATen calls, with a symbol for each size that changes from batch to batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.source import LocalSource
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import Node
from torch.fx.experimental import proxy_tensor
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils._python_dispatch import _disable_current_modes

from seqloom.backend import Size
from seqloom.errors import NotTraceableError
from seqloom_torch.training.compiling.splitting import Parts, evaluate, from_lengths, split


@dataclass(frozen=True)
class Inputs:
    """What a step gets, as real arrays or as their stand-ins."""

    sizes: Sequence[Size]
    """Of the axes that change from batch to batch."""
    on_host: Sequence[torch.Tensor]
    """Lengths and counters: the arrays on whose values shapes and branches may depend."""
    others: Sequence[torch.Tensor]


@dataclass(frozen=True)
class Trace:
    parts: Parts
    holds_for: Callable[[Sequence[int]], bool]
    """Whether all that was assumed while tracing is true for these sizes, as the host's part gives them."""


def _recorder() -> Any:
    """What builds the graph inside ``make_fx``."""
    mode = proxy_tensor.get_proxy_mode()
    assert mode is not None
    return mode.tracer


class _Shapes(ShapeEnv):
    def _set_replacement(self, a: Any, tgt: Any, msg: str) -> None:
        if tgt.is_number:  # Such a trace would serve next to no other batch.
            raise NotTraceableError("it uses the exact value of a size that changes, as int(size) and range(size) do")
        super()._set_replacement(a, tgt, msg)


class Tracer:
    """Traces one step. It knows the batch's real lengths, so a size that is computed from them has a sample value.

    torch decides questions about sizes by their samples, and notes what it has assumed.
    """

    def __init__(self, real: Inputs, device: torch.device) -> None:
        self._real, self._device = real, device
        self._shapes = _Shapes(allow_scalar_outputs=False, allow_dynamic_output_shape_ops=False, duck_shape=False)
        self._sizes: list[Size] = []
        self._size_nodes: list[Node] = []

    def _new_size(self, sample: int) -> Size:
        """torch treats 0 and 1 apart, so they become constants that the trace assumes."""
        size: Size = sample
        if sample > 1:
            source = LocalSource(f"size{len(self._sizes)}")
            symbol = self._shapes.create_symbol(sample, source, DimDynamic.DYNAMIC)
            size = self._shapes.create_symintnode(symbol, hint=sample, source=source)
        self._sizes.append(size)
        return size

    def read(self, x: torch.Tensor, convert: Callable[[Any], int] = int) -> Size:
        """``convert(x)`` as a size, for a scalar that follows from the host's inputs."""
        recorder = _recorder()
        proxy = proxy_tensor.get_proxy_slot(x + 0, recorder).proxy
        if proxy.node not in from_lengths(recorder.graph, self._host_inputs):
            raise NotTraceableError("a size or a branch depends on values, and not only on lengths, step and epoch")
        with _disable_current_modes():
            sample = convert(evaluate(proxy.node, recorder.root, self._host_inputs))
        size, result = self._new_size(sample), recorder.create_proxy("call_function", convert, (proxy,), {})
        proxy_tensor.track_tensor_tree(size, result, constant=None, tracer=recorder)
        self._size_nodes.append(result.node)
        return size

    def trace(self, function: Callable[[Inputs], Any], axes: Sequence[Sequence[int | None]]) -> Trace:
        """Trace a function that returns arrays. ``axes`` gives each input array's axes as places in ``sizes``."""
        real, count = self._real, len(self._real.sizes)
        host_values, sizes = [*real.sizes, *real.on_host], [self._new_size(size) for size in real.sizes]

        def stand_in(x: torch.Tensor, places: Sequence[int | None]) -> torch.Tensor:
            shape = [n if place is None else sizes[place] for n, place in zip(x.shape, places, strict=True)]
            varies = any(place is not None for place in places)
            blank = x.new_empty(shape) if varies else x.new_empty_strided(shape, x.stride())
            return blank.detach().requires_grad_(x.requires_grad)

        def flat(arguments: list[Any]) -> Any:
            nodes = _recorder().graph.find_nodes(op="placeholder")
            self._host_inputs, self._size_nodes = dict(zip(nodes, host_values, strict=False)), nodes[:count]
            return function(Inputs(sizes, arguments[count : len(host_values)], arguments[len(host_values) :]))

        with FakeTensorMode(shape_env=self._shapes, allow_non_fake_inputs=True), enable_python_dispatcher():
            arrays = [stand_in(*pair) for pair in zip((*real.on_host, *real.others), axes, strict=True)]
            traced = proxy_tensor.make_fx(flat)([*sizes, *arrays])
        traced.graph.set_codegen(torch.fx.graph.CodeGen())
        shapes, assumed = self._shapes, self._shapes.produce_guards_expression(self._sizes, ignore_static=False)
        code: Any = compile(assumed or "True", "<sizes>", "eval")
        parts = split(traced, len(host_values), self._size_nodes, self._device)
        return Trace(parts, lambda sizes: shapes.evaluate_guards_expression(code, sizes))
