"""Reading options against the signature of the function that takes them, before it is ever called."""

import functools
import inspect
import numbers
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import seqloom as sl
from seqloom.errors import ConfigError, did_you_mean

_PLAIN: dict[object, tuple[type, str]] = {
    int: (numbers.Integral, "an integer"),
    float: (numbers.Real, "a number"),
    bool: (numbers.Integral, "True or False"),
    str: (str, "a string"),
    sl.Dim: (sl.Dim, "a Dim"),
    type(None): (type(None), "None"),
}


@dataclass(frozen=True)
class Reference:
    """An option's value that names a layer. The function gets that layer's output."""

    name: str


def _reference(value: object) -> Reference:
    if not isinstance(value, str):
        raise ConfigError("it must be the name of a layer")
    return Reference(value)


Source = Annotated[sl.Tensor, _reference]
"""The type of an option that names a layer."""


def read_options(function: Callable[..., Any], given: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Check and convert ``given`` for the keyword-only parameters of ``function``. Also gives all that is wrong.

    Numbers, strings, dims, ``Literal``s (in any case) and unions of them are checked. ``Annotated[T, convert]`` calls
    ``convert``, which raises a ``ConfigError`` to refuse. An unknown option counts as absent if it is None.
    """
    hints, required = _parameters(function)
    values = {}
    problems = [f"the option {name!r} is required" for name in required if name not in given]
    for name, value in given.items():
        if name in hints:
            try:
                values[name] = _convert(hints[name], value)
            except ConfigError as error:
                problems.append(f"{name}={value!r:.100} is not supported: {error}")
        elif value is not None:
            problems.append(f"the option {name!r} is not supported.{did_you_mean(str(name), hints)}".removesuffix("."))
    return values, problems


def option_names(function: Callable[..., Any]) -> Mapping[str, object]:
    """The options that ``function`` takes."""
    return _parameters(function)[0]


@functools.cache
def _parameters(function: Callable[..., Any]) -> tuple[dict[str, object], list[str]]:
    hints = get_type_hints(function, include_extras=True)
    options = [p for p in inspect.signature(function).parameters.values() if p.kind is p.KEYWORD_ONLY]
    return {p.name: hints.get(p.name) for p in options}, [p.name for p in options if p.default is p.empty]


def _convert(hint: Any, value: Any) -> Any:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return parts[1](value)
    if origin is Literal:
        if (choice := value.lower() if isinstance(value, str) else value) not in parts:
            raise ConfigError(f"it must be {' or '.join(map(repr, parts))}")
        return choice
    if origin in (Union, types.UnionType):
        if value is None and type(None) in parts:
            return None
        reasons = []
        for part in parts:
            try:
                return _convert(part, value)
            except ConfigError as error:
                reasons += [] if part is type(None) else [str(error)]
        raise ConfigError(", or ".join(reasons))
    if origin is not None and isinstance(origin, type) and not isinstance(value, origin):
        raise ConfigError(f"it must be a {'dict' if issubclass(origin, Mapping) else 'list'}")
    if hint in _PLAIN and not isinstance(value, _PLAIN[hint][0]):
        raise ConfigError(f"it must be {_PLAIN[hint][1]}")
    return hint(value) if hint in (int, float, bool) else value
