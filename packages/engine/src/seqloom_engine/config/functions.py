"""Calling the functions of a config."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from seqloom.errors import ConfigError


def by_keywords(name: str, function: Callable[..., Any], offered: Sequence[str]) -> Callable[..., Any]:
    """Wrap the config's function ``name``, so that it gets those of the ``offered`` keyword arguments that it takes."""
    parameters = inspect.signature(function).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    if unknown := [p.name for p in named if p.default is p.empty and p.name not in offered]:
        available = f"only {', '.join(offered)}" if offered else "none"
        hint = " Give the model's class, not an instance." if hasattr(function, "named_parameters") else ""
        raise ConfigError(f"{name} needs the argument {unknown[0]!r}, but it can have {available}.{hint}")
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        return function
    return partial(_call, function, [p.name for p in named if p.name in offered])


def _call(function: Callable[..., Any], wanted: Sequence[str], /, **arguments: Any) -> Any:
    return function(**{key: arguments[key] for key in wanted})
