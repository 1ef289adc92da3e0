"""Element-wise functions that most frameworks have a kernel for."""

import math
from collections.abc import Callable

from seqloom.backend.primitives import Array, Primitives

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _relu(backend: Primitives, x: Array) -> Array:
    return backend.where(backend.binary("less_equal", x, 0), 0, x)


def _rsqrt(backend: Primitives, x: Array) -> Array:
    return backend.binary("truediv", 1.0, backend.unary("sqrt", x))


def _silu(backend: Primitives, x: Array) -> Array:
    return backend.binary("mul", x, backend.unary("sigmoid", x))


def _gelu(backend: Primitives, x: Array) -> Array:
    erf = backend.unary("erf", backend.binary("mul", x, math.sqrt(0.5)))
    return backend.binary("mul", backend.binary("mul", x, 0.5), backend.binary("add", erf, 1.0))


def _log_sigmoid(backend: Primitives, x: Array) -> Array:
    negative = backend.binary("less", x, 0.0)
    tail = backend.unary("log1p", backend.unary("exp", backend.where(negative, x, backend.unary("neg", x))))
    return backend.binary("sub", backend.where(negative, x, 0.0), tail)


def _elu(backend: Primitives, x: Array, alpha: float = 1.0) -> Array:
    positive = backend.binary("greater", x, 0.0)
    # The unused branch must not overflow, or its gradient would be 0 * inf.
    below = backend.unary("expm1", backend.where(positive, 0.0, x))
    return backend.where(positive, x, backend.binary("mul", below, alpha))


def _selu(backend: Primitives, x: Array) -> Array:
    return backend.binary("mul", _elu(backend, x, _SELU_ALPHA), _SELU_SCALE)


ACTIVATIONS: dict[str, Callable[[Primitives, Array], Array]] = {
    "relu": _relu,
    "rsqrt": _rsqrt,
    "silu": _silu,
    "gelu": _gelu,
    "log_sigmoid": _log_sigmoid,
    "elu": _elu,
    "selu": _selu,
}
