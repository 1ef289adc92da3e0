"""Element-wise functions of two or more operands. Axes are matched by dim, and numbers fit any tensor."""

import functools
import math
from collections.abc import Callable, Sequence

from seqloom import tensor as core
from seqloom.backend.primitives import ARITHMETIC_OPS, COMPARISON_OPS, LOGICAL_OPS
from seqloom.ops.checks import one_of
from seqloom.ops.diagnosis import explained
from seqloom.ops.support import renamed
from seqloom.tensor import Dim, Operand, Tensor, binary, unary
from seqloom.tensor.elementwise import require_one_with_all_dims


def _binary(op: str, name: str, doc: str) -> Callable[[Operand, Operand], Tensor]:
    def function(a: Operand, b: Operand) -> Tensor:
        return binary(op, a, b)

    return renamed(function, name, doc)


add = _binary("add", "add", "``a + b``.")
sub = _binary("sub", "sub", "``a - b``.")
mul = _binary("mul", "mul", "``a * b``.")
true_divide = _binary("truediv", "true_divide", "``a / b``. Integers give floats.")
floor_divide = _binary("floordiv", "floor_divide", "``a // b``, which rounds down.")
mod = _binary("mod", "mod", "``a % b``, which has the sign of ``b``.")
pow = _binary("pow", "pow", "``a ** b``.")
equal = _binary("equal", "equal", "``a == b``.")
not_equal = _binary("not_equal", "not_equal", "``a != b``.")
less = _binary("less", "less", "``a < b``.")
less_equal = _binary("less_equal", "less_equal", "``a <= b``.")
greater = _binary("greater", "greater", "``a > b``.")
greater_equal = _binary("greater_equal", "greater_equal", "``a >= b``.")
logical_and = _binary("logical_and", "logical_and", "``a & b``.")
logical_or = _binary("logical_or", "logical_or", "``a | b``.")


@explained
def ceil_divide(a: Operand, b: Operand) -> Tensor:
    """``a / b``, rounded up."""
    # Not -(-a // b), because an unsigned integer cannot be negated.
    return binary("floordiv", a, b) + binary("not_equal", binary("mod", a, b), 0)


@explained
def squared_difference(a: Operand, b: Operand) -> Tensor:
    """``(a - b) ** 2``."""
    difference = binary("sub", a, b)
    return difference * difference


@explained
def maximum(a: Operand, b: Operand, *other_tensors: Operand) -> Tensor:
    """The largest of the operands."""
    return functools.reduce(functools.partial(binary, "maximum"), other_tensors, binary("maximum", a, b))


@explained
def minimum(a: Operand, b: Operand, *other_tensors: Operand) -> Tensor:
    """The smallest of the operands."""
    return functools.reduce(functools.partial(binary, "minimum"), other_tensors, binary("minimum", a, b))


@explained
def opt_logical_and(a: Tensor | bool, b: Tensor | bool) -> Tensor | bool:
    """``a & b``, without computing if one of them is a Python bool."""
    if isinstance(a, bool):
        return b if a else False
    return opt_logical_and(b, a) if isinstance(b, bool) else a & b


@explained
def opt_logical_or(a: Tensor | bool, b: Tensor | bool) -> Tensor | bool:
    """``a | b``, without computing if one of them is a Python bool."""
    if isinstance(a, bool):
        return True if a else b
    return opt_logical_or(b, a) if isinstance(b, bool) else a | b


@explained
def log_add_exp(a: Operand, b: Operand) -> Tensor:
    """``log(exp(a) + exp(b))``, without overflow."""
    first = binary("greater_equal", a, b)
    large, small = core.where(first, a, b), core.where(first, b, a)
    return large + unary("log1p", unary("exp", core.where(unary("is_finite", large), small - large, -math.inf)))


@explained
def lerp(start: Operand, end: Operand, weight: Operand, *, allow_broadcast_all_sources: bool = False) -> Tensor:
    """``start + weight * (end - start)``. One of the three must have all dims, unless allowed."""
    if not allow_broadcast_all_sources:
        require_one_with_all_dims(start, end, weight)
    return binary("add", start, binary("sub", end, start) * weight)


def _kinds(ops: Sequence[str], **other_names: str) -> dict[str, Callable[[Operand, Operand], Tensor]]:
    return {kind: functools.partial(binary, op) for kind, op in ({op: op for op in ops} | other_names).items()}


_COMBINATIONS = _kinds(
    (*ARITHMETIC_OPS, *LOGICAL_OPS),
    **{"+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow"},
    max="maximum",
    min="minimum",
) | {"squared_difference": squared_difference}
_COMPARISONS = _kinds(
    COMPARISON_OPS,
    **{"==": "equal", "!=": "not_equal", "<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"},
)


def _apply(
    table: dict[str, Callable[[Operand, Operand], Tensor]],
    a: Operand,
    kind: str,
    b: Operand,
    broadcast: bool | None,
    order: Sequence[Dim] | None,
) -> Tensor:
    if broadcast is False:
        require_one_with_all_dims(a, b)
    result = table[one_of("kind", kind, list(table))](a, b)
    if order is None:
        return result
    listed = [dim for dim in order if dim in result.dims]
    return result.copy_transpose(listed + result.remaining_dims(listed))


@explained
def combine(
    a: Operand,
    kind: str,
    b: Operand,
    *,
    allow_broadcast_all_sources: bool | None = None,
    dim_order: Sequence[Dim] | None = None,
) -> Tensor:
    """Arithmetic by symbol or name, such as "+" or "mul". ``allow_broadcast_all_sources=False`` forbids outer ones."""
    return _apply(_COMBINATIONS, a, kind, b, allow_broadcast_all_sources, dim_order)


@explained
def combine_bc(a: Operand, kind: str, b: Operand, *, dim_order: Sequence[Dim] | None = None) -> Tensor:
    """``combine``, saying that each operand may have dims which the other lacks."""
    return _apply(_COMBINATIONS, a, kind, b, True, dim_order)


@explained
def compare(
    a: Operand,
    kind: str,
    b: Operand,
    *,
    allow_broadcast_all_sources: bool | None = None,
    dim_order: Sequence[Dim] | None = None,
) -> Tensor:
    """A comparison by symbol or name, such as "<" or "greater". The options are those of ``combine``."""
    return _apply(_COMPARISONS, a, kind, b, allow_broadcast_all_sources, dim_order)


@explained
def compare_bc(a: Operand, kind: str, b: Operand, *, dim_order: Sequence[Dim] | None = None) -> Tensor:
    """``compare``, saying that each operand may have dims which the other lacks."""
    return _apply(_COMPARISONS, a, kind, b, True, dim_order)


@explained
def where(cond: Operand, true_: Operand, false_: Operand, *, allow_broadcast_all_sources: bool = False) -> Tensor:
    """``true_`` where ``cond`` holds, and else ``false_``. One of the three must have all dims, unless allowed."""
    return core.where(cond, true_, false_, broadcast=allow_broadcast_all_sources)


@explained
def clip_by_value(
    x: Tensor,
    clip_value_min: Operand | None = None,
    clip_value_max: Operand | None = None,
    *,
    allow_broadcast_all_sources: bool = False,
) -> Tensor:
    """Limit the values from below and from above."""
    limits = [
        (op, limit) for op, limit in (("maximum", clip_value_min), ("minimum", clip_value_max)) if limit is not None
    ]
    if not allow_broadcast_all_sources:
        require_one_with_all_dims(x, *(limit for _, limit in limits))
    for op, limit in limits:
        x = binary(op, x, limit)
    return x
