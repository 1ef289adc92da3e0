"""Reading options against the signature of the function that takes them, before it is ever called."""

import functools
import inspect
import numbers
import os
import types
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

import seqloom as sl
from seqloom.errors import ConfigError
from seqloom_netdict.errors import WrongValueError, with_hint

_PLAIN: dict[object, tuple[Any, str]] = {
    int: (numbers.Integral, "an integer"),
    float: (numbers.Real, "a number"),
    bool: (numbers.Integral | np.bool_, "True or False"),
    str: (str, "a string"),
    sl.Dim: (sl.Dim, "a Dim"),
}


@dataclass(frozen=True)
class Reference:
    """An option's value that names a layer. The function gets that layer's output."""

    name: str


def _reference(value: object) -> Reference:
    if not isinstance(value, str):
        raise WrongValueError("the name of a layer")
    return Reference(value)


def _rate(value: Any) -> float:
    if not isinstance(value or 0, int | float) or not 0 <= (value or 0) < 1:
        raise WrongValueError("a number from 0 to below 1")
    return float(value or 0)


def _file_name(value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise WrongValueError("a path")
    return str(os.fspath(value))


Source = Annotated[sl.Tensor, _reference]
"""The type of an option that names a layer. The function of the class gets that layer's output."""
Rate = Annotated[float, _rate]
"""The type of an option that is a probability below 1."""
FileName = Annotated[str, _file_name]
"""The type of an option that names a file."""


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
            except WrongValueError as error:
                problems.append(f"{name} must be {error.wanted}, not {value!r:.100}")
            except ConfigError as error:
                problems.append(f"{name}={value!r:.100} is not supported: {error}")
        elif value is not None:
            problems.append(with_hint(f"the option {name!r} is not supported", str(name), hints))
    return values, problems


def option_names(function: Callable[..., Any]) -> Mapping[str, object]:
    """The options that ``function`` takes."""
    return _parameters(function)[0]


def takes_keyword(function: Callable[..., Any], name: str) -> bool:
    """Whether a function of the config can be given that argument."""
    return any(p.name == name or p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())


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
            raise WrongValueError(" or ".join(map(repr, parts)))
        return choice
    if origin in (Union, types.UnionType):
        return None if value is None and types.NoneType in parts else _convert_to_any(parts, value)
    if isinstance(origin, type) and (not isinstance(value, origin) or isinstance(value, str)):
        raise WrongValueError("a dict" if issubclass(origin, Mapping) else "a list")
    if hint in _PLAIN and (not isinstance(value, _PLAIN[hint][0]) or (hint is bool and value not in (0, 1))):
        raise WrongValueError(_PLAIN[hint][1])
    return hint(value) if hint in (int, float, bool) else value


def _convert_to_any(hints: Iterable[Any], value: Any) -> Any:
    wanted = []
    for hint in hints:
        if hint is not types.NoneType:
            try:
                return _convert(hint, value)
            except WrongValueError as error:
                wanted.append(error.wanted)
    raise WrongValueError(" or ".join(wanted))
