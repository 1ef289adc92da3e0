"""Cutting a traced step in two: what follows from the lengths, and what is left for the compiler."""

import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def is_size(node: Node) -> bool:
    """Whether it is a number that follows from the size symbols, whichever array it was read from."""
    return isinstance(node.meta.get("val"), _SYMBOLIC)


def is_random(node: Node) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def _memory(node: Node) -> StorageWeakRef | None:
    value = node.meta.get("val")
    return StorageWeakRef(value.untyped_storage()) if isinstance(value, torch.Tensor) else None


def _written(node: Node) -> list[Node]:
    """The operands that it changes in place."""
    if not isinstance(node.target, torch._ops.OpOverload):
        return []
    arguments = node.target._schema.arguments
    given = dict(zip((argument.name for argument in arguments), node.args, strict=False)) | node.kwargs
    found: list[Node] = []
    torch.fx.map_arg([given.get(a.name) for a in arguments if a.alias_info and a.alias_info.is_write], found.append)
    return found


def from_lengths(graph: Graph, host_inputs: Collection[Node]) -> set[Node]:
    """The nodes that follow from ``host_inputs`` and sizes alone, and that nothing writes to."""
    changing = {_memory(operand) for node in graph.nodes for operand in _written(node)}
    found = set()
    for node in graph.nodes:
        if node.op == "call_function":
            pure = not is_random(node) and getattr(node.target, "namespace", "aten") == "aten"
            known = pure and all(operand in found for operand in node.all_input_nodes)
        else:  # An array that a model keeps may change, but a literal is read through a copy.
            copied = all(user.target is torch.ops.aten.lift_fresh_copy.default for user in node.users)
            known = node in host_inputs or (node.op == "get_attr" and copied)
        if is_size(node) or (known and _memory(node) not in changing):
            found.add(node)
    return found


class _Part:
    """A new graph, to which nodes are copied in their order. Each size is computed anew from the symbols.

    Where the trace found two symbols equal, torch has replaced one, maybe by a later one. The part that defines the
    symbols cannot look ahead, so it takes each formula ``as_written``.
    """

    def __init__(self, symbols: Mapping[Any, Node], *, as_written: bool = False) -> None:
        self.graph, self.copies = Graph(), dict[Node, Any]()
        self._symbols, self._as_written = symbols, as_written
        self._tracer, self._sizes = torch.fx.proxy.GraphAppendingTracer(self.graph), dict[Any, Any]()

    def size(self, value: Any) -> Any:
        if not isinstance(value, _SYMBOLIC):
            return value
        formula = value.node._expr if self._as_written else value.node.expr
        if formula not in self._sizes:
            operands = {s: torch.fx.Proxy(self.copies[self._symbols[s]], self._tracer) for s in formula.free_symbols}
            result = sympy_interp(PythonReferenceAnalysis, operands, formula)
            self._sizes[formula] = result.node if isinstance(result, torch.fx.Proxy) else result
        return self._sizes[formula]

    def operand(self, node: Node) -> Any:
        return self.copies[node] if node in self.copies else self.size(node.meta["val"])

    def copy(self, node: Node) -> None:
        self.copies[node] = self.graph.node_copy(node, self.operand)
        self.copies[node].meta = {}


def _needed(results: Collection[Node], stops: Callable[[Node], bool]) -> set[Node]:
    found, waiting = set[Node](), list(results)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += [] if stops(node) else node.all_input_nodes
    return found


def evaluate(node: Node, root: torch.nn.Module, inputs: Mapping[Node, Any]) -> Any:
    """The value of one of ``from_lengths`` for the batch that is being traced."""
    values, needed = dict(inputs), _needed([node], is_size)
    for step in (step for step in node.graph.nodes if step in needed and step not in inputs):
        if is_size(step):
            values[step] = step.meta["val"].node.hint
        elif step.op == "get_attr":
            values[step] = operator.attrgetter(step.target)(root)
        else:
            arguments, keywords = torch.fx.map_arg((step.args, step.kwargs), values.__getitem__)
            values[step] = step.target(*arguments, **keywords)
    return values[node]


@dataclass(frozen=True)
class Parts:
    """``host(*host inputs)`` gives all sizes and the arrays that go on to ``device(*those, *other inputs)``."""

    host: GraphModule
    device: GraphModule
    varying: Sequence[Sequence[int]]
    """For each argument of ``device``, the axes whose size is not fixed."""


def _stays_on_host(node: Node, device: torch.device) -> bool:
    value = node.meta.get("val")
    if not isinstance(value, torch.Tensor) or getattr(node.target, "is_view", False):
        return False
    if device.type == "cpu":  # The compiler fuses floats into their users. Indices would each take a kernel.
        return not value.is_floating_point()
    sources = [value, *(operand.meta.get("val") for operand in node.all_input_nodes)]
    return any(isinstance(x, torch.Tensor) and x.is_cpu for x in sources)  # That includes the copy to the device.


def _is_host_operand(node: Node, users: Collection[Node]) -> bool:
    """Whether it is a scalar on the host that only kernels on a device use. A CUDA graph could not read it there."""
    results = [user.meta.get("val") for user in users]
    on_device = all(isinstance(result, torch.Tensor) and not result.is_cpu for result in results)
    return on_device and node.meta["val"].is_cpu and not node.meta["val"].ndim


def _symbols_in(node: Node) -> set[Any]:
    return set(torch.fx.experimental.symbolic_shapes.free_symbols(node.meta.get("val")))


def _by_symbol(sizes: Sequence[Node]) -> dict[Any, Node]:
    return {node.meta["val"].node._expr: node for node in sizes if is_size(node)}


def _host_part(
    nodes: Sequence[Node], host_inputs: Sequence[Node], sizes: Sequence[Node], handed: Sequence[Node]
) -> _Part:
    """All that it takes to compute the ``sizes`` and the ``handed`` arrays."""
    part = _Part(_by_symbol(sizes), as_written=True)
    needed = _needed([*sizes, *handed], lambda node: is_size(node) and node not in sizes)
    for node in nodes:
        if node in host_inputs or node in sizes or (node in needed and not is_size(node)):
            part.copy(node)
    return part


def _device_part(nodes: Sequence[Node], sizes: Sequence[Node], arrays: Sequence[Node]) -> tuple[Graph, list[list[int]]]:
    """``nodes`` as a function of a ruler for each of the ``sizes`` and of the ``arrays``, and ``Parts.varying``."""
    part, varying = _Part(_by_symbol(sizes)), [[0] for _ in sizes]
    arguments = {node: part.graph.placeholder(node.name) for node in (*sizes, *arrays)}
    for node in sizes:
        part.copies[node] = part.graph.call_method("size", (arguments[node], 0))
    for node in arrays:
        shape = [part.size(size) for size in node.meta["val"].shape]
        varying.append([axis for axis, size in enumerate(shape) if isinstance(size, Node)])
        # The view tells the compiler how this shape follows from the symbols.
        part.copies[node] = part.graph.call_method("view", (arguments[node], shape)) if varying[-1] else arguments[node]
    for node in nodes:
        if node not in part.copies and not is_size(node):
            part.copy(node)
    return part.graph, varying


def split(traced: GraphModule, host_count: int, sizes: Sequence[Node], device: torch.device) -> Parts:
    """Split a graph whose first ``host_count`` inputs are on the host. The nodes ``sizes`` define its symbols."""
    nodes = list(traced.graph.nodes)
    inputs, output = [node for node in nodes if node.op == "placeholder"], nodes[-1]
    host_inputs, other_inputs = inputs[:host_count], inputs[host_count:]
    early = from_lengths(traced.graph, host_inputs)
    cut = {node for node in early if node in host_inputs or _stays_on_host(node, device)}
    # Random numbers that nobody uses still move the generator, as they do in an eager step.
    effects = [node for node in nodes if _written(node) or is_random(node)]
    late = _needed([output, *effects], lambda node: node in cut or is_size(node))
    handed = [node for node in nodes if node in late and node in cut and not is_size(node)]
    used = set().union(*map(_symbols_in, [*late, *other_inputs]))
    handed_sizes = [node for symbol, node in _by_symbol(sizes).items() if symbol in used]

    host = _host_part(nodes, host_inputs, sizes, handed)
    # torch.compile keeps a number symbolic most reliably if it is the length of an array, which we call its ruler.
    rulers = [host.graph.call_function(torch.empty, ((host.copies[n], 0),), {"device": device}) for n in handed_sizes]
    for node in handed:
        if _is_host_operand(node, late.intersection(node.users) - cut):
            host.copies[node] = host.graph.call_method("to", (host.copies[node], device), {"non_blocking": True})
    host.graph.output(([host.copies[node] for node in sizes], [*rulers, *(host.copies[node] for node in handed)]))

    rest, varying = _device_part([node for node in nodes if node in late], handed_sizes, [*handed, *other_inputs])
    return Parts(GraphModule(traced, host.graph), GraphModule(traced, rest), varying)
