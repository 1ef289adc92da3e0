"""Calling the functions of a config."""

import inspect
from collections.abc import Callable
from typing import Any

from seqloom.errors import ConfigError


def by_keywords(name: str, function: Callable[..., Any], *offered: str) -> Callable[..., Any]:
    """Wrap the config's function ``name``, so that it gets those of the ``offered`` keyword arguments that it takes."""
    parameters = inspect.signature(function).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    if unknown := [p.name for p in named if p.default is p.empty and p.name not in offered]:
        raise ConfigError(f"{name} needs the argument {unknown[0]!r}, but it can only have {', '.join(offered)}.")
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        return function
    wanted = [p.name for p in named if p.name in offered]
    return lambda **arguments: function(**{key: arguments[key] for key in wanted})


def call(name: str, function: Callable[..., Any], /, **arguments: Any) -> Any:
    """Call the config's function ``name`` once, with those of the arguments that it takes."""
    return by_keywords(name, function, *arguments)(**arguments)
