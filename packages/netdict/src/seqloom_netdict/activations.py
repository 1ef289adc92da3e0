"""Activation functions by their names in TensorFlow and RETURNN."""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import seqloom as sl
from seqloom.errors import ConfigError
from seqloom_netdict.axes import features_of
from seqloom_netdict.errors import WrongValueError, with_hint

Function = Callable[..., sl.Tensor]


def softmax(x: sl.Tensor) -> sl.Tensor:
    """Over the features."""
    return sl.softmax(x, axis=features_of(x))


def safe_log(x: sl.Tensor, eps: float = 1e-20) -> sl.Tensor:
    """With RETURNN's default."""
    return sl.safe_log(x, eps=eps)


def _gelu(features: sl.Tensor, approximate: bool = False) -> sl.Tensor:
    if not approximate:
        return sl.gelu(features)
    return 0.5 * features * (1 + sl.tanh(math.sqrt(2 / math.pi) * (features + 0.044715 * features**3)))


FUNCTIONS: dict[str, Function] = {
    **{
        name: getattr(sl, name)
        for names in (
            "identity relu elu selu tanh sigmoid log_sigmoid swish silu exp expm1 log log1p sqrt rsqrt square",
            "reciprocal sin cos abs floor ceil round stop_gradient logical_not is_finite",
        )
        for name in names.split()
    },
    "gelu": _gelu,
    "gelu2": lambda x: x * sl.sigmoid(1.702 * x),
    "leaky_relu": lambda features, alpha=0.2: sl.where(features > 0, features, features * alpha),
    "lin_exp": lambda x: sl.elu(x) + 1,
    "log_softmax": lambda x: sl.log_softmax(x, axis=features_of(x)),
    "negative": sl.neg,
    "relu6": lambda x: sl.clip_by_value(x, 0, 6),
    "safe_log": safe_log,
    "sign": lambda x: sl.cast(x > 0, x.dtype) - sl.cast(x < 0, x.dtype),
    "softmax": softmax,
    "softplus": lambda x: -sl.log_sigmoid(-x),
    "softsign": lambda x: x / (1 + abs(x)),
}


def _parse(name: Any) -> Function | None:
    if name is None or (isinstance(name, str) and name.lower() in ("none", "identity")):
        return None
    if not isinstance(name, str):
        raise WrongValueError("the name of a function")
    for symbol, combine in (("+", operator.add), ("*", operator.mul)):
        if symbol in name:
            parts = [_parse(part.strip()) or sl.identity for part in name.split(symbol)]
            return functools.partial(_combined, combine, parts)
    if name not in FUNCTIONS:
        raise ConfigError(with_hint("there is no such function", name, FUNCTIONS))
    return FUNCTIONS[name]


def _combined(combine: Function, parts: list[Function], x: sl.Tensor) -> sl.Tensor:
    return functools.reduce(combine, (part(x) for part in parts))


Activation = Annotated[Function | None, _parse]
"""The type of an option that names an activation function. Pass its value to ``activate``."""


@dataclass(frozen=True)
class Softmax:
    """A layer's output that is the softmax of ``logits``. A loss takes these, and then nothing computes it."""

    logits: sl.Tensor


Output = sl.Tensor | Softmax


def activate(x: sl.Tensor, activation: Function | None) -> Output:
    """What a layer returns if it ends with ``activation``."""
    if activation is softmax:
        return Softmax(x)
    return x if activation is None else activation(x)
