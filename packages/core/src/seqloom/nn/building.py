"""Describing modules as plain dicts, which configs can store, and building the parts of a model from them."""

import copy
import functools
import pkgutil
import sys
from collections.abc import Callable, Mapping
from typing import Any

from seqloom.errors import ArgumentError
from seqloom.nn.module import Module
from seqloom.tensor import Dim

_PREFIXES = ("rf.", "sl.")


def build_dict(cls: Callable[..., Any], **kwargs: Any) -> dict[str, Any]:
    """``{"class": name, **kwargs}``. The name is "rf.Name" for a top-level name of seqloom, and else a module path."""
    if getattr(sys.modules["seqloom"], cls.__qualname__, None) is cls:
        return {"class": f"rf.{cls.__qualname__}", **kwargs}
    return {"class": f"{cls.__module__}.{cls.__qualname__}", **kwargs}


def build_from_dict(d: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
    """Instantiate the class that ``d`` names. A function is returned, with any arguments bound."""
    if "class" not in d:
        raise ArgumentError(f'build_from_dict needs the key "class", but got {dict(d)}. Make it with sl.build_dict.')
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


def build_part(part: Any, *args: Any, **defaults: Any) -> Any:
    """A pluggable part of a model. A class or dict is built with the arguments, and a module is copied."""
    if isinstance(part, Mapping):
        return build_from_dict(part, *args, **defaults)
    if isinstance(part, Module):
        return copy.deepcopy(part)
    if not callable(part):
        raise ArgumentError(f"a part of a model must be a class, a module or a dict from sl.build_dict, not {part!r}.")
    return part(*args, **defaults) if isinstance(part, type) else part


def build_function(function: Any) -> Any:
    """A pluggable function, such as an activation, which may be given as a dict."""
    return build_from_dict(function) if isinstance(function, Mapping) else function


def as_dim(size: Dim | int, name: str) -> Dim:
    """A module's argument that may be a dim, or the size of a new one."""
    return size if isinstance(size, Dim) else Dim(size, name=name)
