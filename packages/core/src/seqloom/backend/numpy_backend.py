"""The NumPy backend: inference without a framework, and the host on which core computes masks and packings."""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqloom.backend.dtypes import highest, lowest
from seqloom.backend.kernels import Backend
from seqloom.backend.primitives import Array, Scalar, Shape, Size
from seqloom.errors import DTypeError

_UNARY: dict[str, Callable[[Array], Array]] = {
    **{op: getattr(np, op) for op in ("exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tanh", "abs")},
    **{op: getattr(np, op) for op in ("floor", "ceil", "round", "logical_not")},
    "neg": np.negative,
    "is_finite": np.isfinite,
    "sigmoid": lambda x: np.reciprocal(np.exp(-x) + x.dtype.type(1)),
    "erf": lambda x: np.vectorize(math.erf, otypes=[x.dtype])(x),
    "erfinv": lambda x: np.vectorize(_erfinv, otypes=[x.dtype])(x),
}
_BINARY_NAMES = {"sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide", "pow": "power"}
_NEUTRAL = {"max": lowest, "min": highest}


def _erfinv(x: float) -> float:
    from statistics import NormalDist

    if not -1 < x < 1:
        return x * math.inf if abs(x) == 1 else math.nan
    return NormalDist().inv_cdf((float(x) + 1) / 2) / math.sqrt(2)


def _numpy_dtype(dtype: str) -> np.dtype[Any]:
    if dtype == "bfloat16":
        raise DTypeError("NumPy has no bfloat16. Use float32, or another backend.")
    return np.dtype(str if dtype == "string" else dtype)


def _like(value: Array | Scalar, other: Array | Scalar) -> Array:
    """Give a Python scalar the other operand's dtype, which NumPy 1 does not do if that one has no axes."""
    if not isinstance(value, int | float) or not isinstance(other, np.generic | np.ndarray):
        return value
    if other.dtype.kind in "iu" and not other.ndim and isinstance(value, int):
        limits = np.iinfo(other.dtype.name)
        return other.dtype.type(value) if limits.min <= value <= limits.max else value
    return other.dtype.type(value) if other.dtype.kind == "f" else value


def _not_negative(indices: Array) -> Array:
    """Refuse what the frameworks refuse. NumPy would count from the end of the axis, which may be padding."""
    if indices.min(initial=0) < 0:
        raise IndexError(f"the index {indices.min()} is negative.")
    return indices


class NumpyBackend(Backend):
    """Like the frameworks, it gives inf and NaN without a warning."""

    name = "numpy"
    array_types = (np.ndarray, np.generic)
    mutable_arrays = True

    def __init__(self) -> None:
        self._generator: np.random.Generator | None = None  # numpy.random is slow to import.

    def dtype(self, x: Array) -> str:
        return "string" if x.dtype.kind in "US" else str(x.dtype.name)

    def shape(self, x: Array) -> tuple[Size, ...]:
        return tuple(x.shape)

    def to_numpy(self, x: Array) -> NDArray[Any]:
        return np.asarray(x)

    def from_numpy(self, values: NDArray[Any], device: str | None = None) -> Array:
        return values

    def host_view(self, x: Array) -> NDArray[Any] | None:
        return np.asarray(x)

    def full(self, shape: Shape, value: Scalar | Size, dtype: str, device: str | None = None) -> Array:
        return np.full(shape, value, _numpy_dtype(dtype))

    def arange(self, size: Size, dtype: str, device: str | None = None) -> Array:
        return np.arange(size, dtype=_numpy_dtype(dtype))

    @np.errstate(all="ignore")
    def cast(self, x: Array, dtype: str) -> Array:
        return x.astype(_numpy_dtype(dtype), copy=False)

    @np.errstate(all="ignore")
    def unary(self, op: str, x: Array) -> Array:
        return _UNARY[op](x)

    @np.errstate(all="ignore")
    def binary(self, op: str, a: Array | Scalar, b: Array | Scalar) -> Array:
        return getattr(np, _BINARY_NAMES.get(op, op))(_like(a, b), _like(b, a))

    def where(self, condition: Array, a: Array | Scalar, b: Array | Scalar) -> Array:
        return np.where(condition, _like(a, b), _like(b, a))

    @np.errstate(all="ignore")
    def reduce(self, op: str, x: Array, axes: Sequence[int]) -> Array:
        if op in _NEUTRAL:
            return getattr(np, op)(x, tuple(axes), initial=_NEUTRAL[op](self.dtype(x)))
        return np.sum(x, tuple(axes), dtype=x.dtype) if op == "sum" else getattr(np, op)(x, tuple(axes))

    def argmax(self, x: Array, axis: int) -> Array:
        return np.argmax(x, axis).astype("int64")

    def cumsum(self, x: Array, axis: int) -> Array:
        return np.cumsum(x, axis, dtype=x.dtype)

    def top_k(self, x: Array, k: Size) -> tuple[Array, Array]:
        # Sorting the reversed axis and reading that backwards keeps equal values in their order.
        indices = x.shape[-1] - 1 - self.argsort(x[..., ::-1])[..., ::-1][..., :k]
        return np.take_along_axis(x, indices, -1), indices

    def argsort(self, x: Array) -> Array:
        return np.argsort(x, kind="stable").astype("int64")

    @np.errstate(all="ignore")
    def matmul(self, a: Array, b: Array) -> Array:
        return np.matmul(a, b)

    @np.errstate(all="ignore")
    def rfft(self, x: Array, length: int) -> Array:
        return np.fft.rfft(x, length).astype(np.result_type(x, "complex64"), copy=False)

    def reshape(self, x: Array, shape: Shape) -> Array:
        return x.reshape(shape)

    def transpose(self, x: Array, order: Sequence[int]) -> Array:
        return x.transpose(order)

    def broadcast_to(self, x: Array, shape: Shape) -> Array:
        return np.broadcast_to(x, shape)

    def concat(self, xs: Sequence[Array], axis: int) -> Array:
        return np.concatenate(xs, axis)

    def slice(self, x: Array, axis: int, start: Size, stop: Size, step: int = 1) -> Array:
        return x[(slice(None),) * axis + (slice(start, stop, step),)]

    def take(self, x: Array, indices: Array, axis: int) -> Array:
        return np.take(x, _not_negative(indices), axis)

    def take_along(self, x: Array, indices: Array, axis: int) -> Array:
        return np.take_along_axis(x, _not_negative(indices), axis)

    @np.errstate(all="ignore")
    def scatter(self, op: str, x: Array, indices: Array, size: Size) -> Array:
        result = np.full((size, *x.shape[1:]), _NEUTRAL[op](self.dtype(x)) if op in _NEUTRAL else 0, x.dtype)
        {"sum": np.add, "max": np.maximum, "min": np.minimum}[op].at(result, _not_negative(indices), x)
        return result

    def nonzero(self, mask: Array) -> Array:
        return np.flatnonzero(mask).astype("int64", copy=False)

    @property
    def _stream(self) -> "np.random.Generator":
        if self._generator is None:
            self._generator = np.random.default_rng()
        return self._generator

    def random(self, distribution: str, shape: Shape, dtype: str, device: str | None = None) -> Array:
        draw: Any = self._stream.random if distribution == "uniform" else self._stream.standard_normal
        values = self.cast(draw(tuple(shape), "float64" if dtype == "float64" else "float32"), dtype)
        return values % 1 if (distribution, dtype) == ("uniform", "float16") else values  # Rounding can give 1.

    def set_random_seed(self, seed: int) -> None:
        self._generator = np.random.default_rng(seed)

    def get_random_state(self) -> dict[str, bytes]:
        return {"cpu": json.dumps(self._stream.bit_generator.state).encode()}

    def set_random_state(self, state: dict[str, bytes]) -> None:
        self._stream.bit_generator.state = json.loads(state["cpu"])

    def stop_gradient(self, x: Array) -> Array:
        return x

    def parameter(self, x: Array, trainable: bool) -> Array:
        return np.array(x)

    def assign(self, parameter: Array, value: Array) -> Array:
        parameter[...] = value
        return parameter
