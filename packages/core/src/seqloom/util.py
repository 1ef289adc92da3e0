"""Small things that every layer of core needs."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from seqloom.errors import ArgumentError

T = TypeVar("T")


class NotSpecified:
    """The default of an argument for which None means something. The class itself is the value."""


def map_structure(function: Callable[..., Any], structure: T, *others: Any) -> T:
    """Apply ``function`` to the corresponding leaves of nested dicts, lists and tuples, whose classes are kept."""
    kind: Any = type(structure)
    if isinstance(structure, dict):
        for other in others:
            if not isinstance(other, dict) or not structure.keys() <= other.keys():
                raise _nested_differently(structure, other)
        mapped = {key: map_structure(function, value, *(x[key] for x in others)) for key, value in structure.items()}
        return cast(T, kind(mapped))
    if isinstance(structure, list | tuple):
        for other in others:
            if not isinstance(other, list | tuple) or len(other) != len(structure):
                raise _nested_differently(structure, other)
        items = [map_structure(function, *leaves) for leaves in zip(structure, *others, strict=True)]
        return cast(T, kind(*items) if hasattr(structure, "_fields") else kind(items))
    return cast(T, function(structure, *others))


def _nested_differently(first: Any, second: Any) -> ArgumentError:
    return ArgumentError(f"two states must be nested alike, but one has {first!r} where the other has {second!r}.")
