"""Element-wise functions of one operand."""

import math
from collections.abc import Callable

from seqloom.ops.checks import feature_dim_of
from seqloom.ops.diagnosis import explained, wrong_type
from seqloom.ops.slicing import split
from seqloom.ops.support import renamed, result_dim
from seqloom.tensor import Dim, Tensor, binary, unary, where

_SMALLEST = {"float16": 2.0**-24, "bfloat16": 2.0**-133, "float32": 2.0**-149, "float64": 2.0**-1074}


def _unary(name: str, doc: str) -> Callable[[Tensor], Tensor]:
    def function(a: Tensor) -> Tensor:
        if isinstance(a, tuple):
            raise wrong_type("a", a, Tensor)
        return unary(name, a)

    return renamed(function, name, doc)


neg = _unary("neg", "``-a``.")
abs = _unary("abs", "The absolute value.")
floor = _unary("floor", "Round down.")
ceil = _unary("ceil", "Round up.")
round = _unary("round", "Round to the nearest whole number, and halves to the even one.")
logical_not = _unary("logical_not", "``~a``.")
is_finite = _unary("is_finite", "Whether a value is neither infinite nor NaN.")
exp = _unary("exp", "``e ** a``.")
expm1 = _unary("expm1", "``exp(a) - 1``, precise near 0.")
log = _unary("log", "The natural logarithm.")
log1p = _unary("log1p", "``log(1 + a)``, precise near 0.")
sqrt = _unary("sqrt", "The square root.")
rsqrt = _unary("rsqrt", "``1 / sqrt(a)``.")
sin = _unary("sin", "The sine.")
cos = _unary("cos", "The cosine.")
tanh = _unary("tanh", "The hyperbolic tangent.")
sigmoid = _unary("sigmoid", "``1 / (1 + exp(-a))``.")
log_sigmoid = _unary("log_sigmoid", "``log(sigmoid(a))``, without overflow.")
relu = _unary("relu", "``max(a, 0)``.")
silu = swish = _unary("silu", "``a * sigmoid(a)``.")
gelu = _unary("gelu", "``a`` times the standard normal distribution function, in its exact form.")
elu = _unary("elu", "``a`` above 0, and else ``exp(a) - 1``.")
selu = _unary("selu", "The self-normalising variant of ``elu``.")


def identity(x: Tensor) -> Tensor:
    """``x`` itself."""
    return x


@explained
def square(a: Tensor) -> Tensor:
    """``a * a``."""
    return a * a


@explained
def reciprocal(a: Tensor) -> Tensor:
    """``1 / a``."""
    return binary("truediv", 1.0, a)


@explained
def relu_square(x: Tensor) -> Tensor:
    """``relu(x) ** 2``."""
    return square(relu(x))


@explained
def is_infinite(a: Tensor) -> Tensor:
    """Whether a value is infinite, with either sign."""
    return binary("equal", abs(a), math.inf)


@explained
def is_neg_infinite(a: Tensor) -> Tensor:
    """Whether a value is minus infinity."""
    return binary("equal", a, -math.inf)


@explained
def safe_log(a: Tensor, *, eps: float | None = None) -> Tensor:
    """``log(max(a, eps))``. By default ``eps`` is the smallest positive value of the dtype."""
    eps = _SMALLEST.get(a.dtype, _SMALLEST["float32"]) if eps is None else eps
    # Selecting works where the framework flushes such tiny values to 0, and keeps 1 / 0 out of the gradient.
    small = a <= eps
    return where(small, math.log(eps) if eps else -math.inf, log(where(small, 1, a)))


@explained
def gating(
    x: Tensor,
    *,
    axis: Dim | None = None,
    gate_func: Callable[[Tensor], Tensor] = sigmoid,
    act_func: Callable[[Tensor], Tensor] = identity,
    out_dim: Dim | None = None,
) -> tuple[Tensor, Dim]:
    """``act_func(first half) * gate_func(second half)`` of ``axis``, by default the feature dim, and the halved dim."""
    axis = axis or feature_dim_of(x)
    half = result_dim(out_dim, axis.div_left(2))
    values, gates = split(x, axis=axis, out_dims=[half, half])
    return act_func(values) * gate_func(gates), half
