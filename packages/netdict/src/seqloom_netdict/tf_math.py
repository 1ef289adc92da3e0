"""What ``tf`` is in an ``eval`` layer: TensorFlow's common math functions, on seqloom's tensors."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import seqloom as sl
from seqloom.errors import ConfigError
from seqloom_netdict import activations
from seqloom_netdict.builtin_layer import BuiltinLayer

_MODULES = {"math", "nn", "compat", "v1", "v2"}
_DTYPES = {"bool", "int32", "int64", "float16", "float32", "float64"}


@dataclass(frozen=True)
class Frame:
    """What axis numbers refer to: the dims that the layer's sources have together."""

    layer: BuiltinLayer
    dims: Sequence[sl.Dim]

    def along(self, x: sl.Tensor, axis: int | Sequence[int] | None) -> tuple[sl.Tensor, list[sl.Dim], bool]:
        """``x``, the dims for ``axis``, and whether to mask them. One that ``x`` lacks has size 1, as in TensorFlow."""
        positions = range(len(self.dims)) if axis is None else [axis] if isinstance(axis, int) else axis
        dims = [self.dims[i] if self.dims[i] in x.dims else sl.Dim(1) for i in positions]
        return sl.expand_dims(x, [dim for dim in dims if dim not in x.dims]), dims, not self.layer.leaks(*dims)


def _reduce(mode: str, frame: Frame, x: sl.Tensor, axis: Any = None, *, keepdims: bool) -> sl.Tensor:
    """A kept axis is left out, since dims broadcast by name."""
    if not keepdims:
        raise ConfigError(f"tf.reduce_{mode} needs keepdims=True here. Use a 'reduce' layer to remove an axis")
    x, dims, masked = frame.along(x, axis)
    return sl.reduce(x, mode=mode, axis=dims, use_mask=masked)


def _normalise(function: Callable[..., sl.Tensor], frame: Frame, x: sl.Tensor, axis: int = -1) -> sl.Tensor:
    wider, (dim,), masked = frame.along(x, axis)
    result = function(wider, axis=dim, use_mask=masked)
    return result if dim in x.dims else sl.squeeze(result, dim)


def _l2_normalize(frame: Frame, x: sl.Tensor, axis: Any = None, epsilon: float = 1e-12) -> sl.Tensor:
    return x * sl.rsqrt(sl.maximum(_reduce("sum", frame, x * x, axis, keepdims=True), epsilon))


def _tensor(value: Any, dtype: str | None = None) -> sl.Tensor:
    tensor = sl.convert_to_tensor(value)
    if tensor.dims and tensor is not value:
        raise ConfigError("an array has no named axes here. Use a 'constant' layer as a further source")
    return tensor if dtype is None else sl.cast(tensor, dtype)


def _unary(function: activations.Function) -> activations.Function:
    return functools.wraps(function)(lambda x, *more, **options: function(_tensor(x), *more, **options))


_ALONG_AXES: dict[str, Callable[..., sl.Tensor]] = {
    **{f"reduce_{mode}": functools.partial(_reduce, mode) for mode in ("sum", "mean", "max", "min", "logsumexp")},
    "softmax": functools.partial(_normalise, sl.softmax),
    "log_softmax": functools.partial(_normalise, sl.log_softmax),
    "l2_normalize": _l2_normalize,
}
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: _unary(function) for name, function in activations.FUNCTIONS.items()},
    **{
        name: getattr(sl, name)
        for names in (
            "add pow maximum minimum squared_difference mod logical_and logical_or",
            "equal not_equal less less_equal greater greater_equal",
        )
        for name in names.split()
    },
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "truediv": operator.truediv,
    "floordiv": operator.floordiv,
    "floormod": operator.mod,
    "add_n": lambda inputs: functools.reduce(operator.add, inputs),
    "cast": lambda x, dtype: _tensor(x, dtype),
    "constant": _tensor,
    "clip_by_value": lambda t, clip_value_min, clip_value_max: sl.clip_by_value(t, clip_value_min, clip_value_max),
    "where": lambda condition, x, y: sl.where(condition, x, y, allow_broadcast_all_sources=True),
    "zeros_like": lambda input: sl.zeros_like(input),
    "ones_like": lambda input: sl.ones_like(input),
}


class StandIn:
    """Takes the place of ``tf`` and of its submodules. Without a frame, its functions can only be inspected."""

    def __init__(self, frame: Frame | None, path: str = "tf") -> None:
        self._frame, self._path = frame, path

    def __getattr__(self, name: str) -> Any:
        if name in _MODULES:
            return StandIn(self._frame, f"{self._path}.{name}")
        if name in _DTYPES:
            return name
        if name in _ALONG_AXES:
            return functools.partial(_ALONG_AXES[name], self._frame)
        if name not in _ELEMENTWISE:
            raise ConfigError(f"{self._path}.{name} is TensorFlow code that has no counterpart here")
        return _ELEMENTWISE[name]
