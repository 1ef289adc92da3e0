"""Describing modules as plain dicts, which configs can store, and building the parts of a model from them."""

import copy
import functools
import pkgutil
import sys
from collections.abc import Callable, Mapping
from typing import Any

from seqloom.errors import ArgumentError
from seqloom.nn.module import Module

_PREFIXES = ("rf.", "sl.")
# A dict may be stored, so it names our own things by a public path, and not by the file that defines them.
_HOMES = {"seqloom": "rf"} | {f"seqloom.{name}": f"seqloom.{name}" for name in ("init", "audio", "models", "search")}


def build_dict(cls: Callable[..., Any], **kwargs: Any) -> dict[str, Any]:
    """``{"class": name, **kwargs}``. The name is "rf.Name" for a top-level name of seqloom, and else a module path."""
    if not hasattr(cls, "__qualname__"):
        raise ArgumentError(f"build_dict needs a class or a function, and its options as keywords, but got {cls!r}.")
    name = cls.__qualname__
    homes = (prefix for home, prefix in _HOMES.items() if getattr(sys.modules.get(home), name, None) is cls)
    return {"class": f"{next(homes, cls.__module__)}.{name}", **kwargs}


def build_from_dict(d: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
    """Instantiate the class that ``d`` names. A function is returned, with any arguments bound.

    The options in ``d`` win over ``kwargs``. Its "class" may also be the class itself.
    """
    if not isinstance(d, Mapping) or "class" not in d:
        raise ArgumentError(f'build_from_dict needs a dict with the key "class", but got {d!r}. Use sl.build_dict.')
    options = {**kwargs, **d}
    target = options.pop("class")
    if isinstance(target, str):
        try:
            target = pkgutil.resolve_name(f"seqloom.{target[3:]}" if target.startswith(_PREFIXES) else target)
        except (ImportError, AttributeError, ValueError) as error:
            raise ArgumentError(f"build_from_dict cannot find the class {target!r}: {error}") from error
    if isinstance(target, type):
        return target(*args, **options)
    return functools.partial(target, *args, **options) if args or options else target


def is_class(part: object) -> bool:
    """Whether it is a class, maybe with some of its arguments bound."""
    return isinstance(part.func if isinstance(part, functools.partial) else part, type)


def build_part(part: Any, *args: Any, **defaults: Any) -> Any:
    """A pluggable part of a model. A class or dict is built with the arguments, and a module is copied."""
    if isinstance(part, Mapping):
        return build_from_dict(part, *args, **defaults)
    if isinstance(part, Module):
        return copy.deepcopy(part)
    if isinstance(part, functools.partial) and is_class(part):
        return part(*args, **defaults | part.keywords)
    if not callable(part):
        raise ArgumentError(f"a part of a model must be a class, a module or a dict from sl.build_dict, not {part!r}.")
    return part(*args, **defaults) if isinstance(part, type) else part


def build_function(function: Any) -> Any:
    """A pluggable function, such as an activation, which may be given as a dict."""
    if isinstance(function, Mapping):
        return build_from_dict(function)
    if not callable(function):
        raise ArgumentError(f"an activation must be a function such as sl.gelu, or a dict for one, not {function!r}.")
    return function
