"""Small things that every layer of core needs."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

T = TypeVar("T")


class NotSpecified:
    """The default of an argument for which None means something. The class itself is the value."""


def map_structure(function: Callable[..., Any], structure: T, *others: Any) -> T:
    """Apply ``function`` to the corresponding leaves of nested dicts, lists and tuples, whose classes are kept."""
    kind: Any = type(structure)
    if isinstance(structure, dict):
        mapped = {key: map_structure(function, value, *(x[key] for x in others)) for key, value in structure.items()}
        return cast(T, kind(mapped))
    if isinstance(structure, list | tuple):
        items = [map_structure(function, *leaves) for leaves in zip(structure, *others, strict=True)]
        return cast(T, kind(*items) if hasattr(structure, "_fields") else kind(items))
    return cast(T, function(structure, *others))
