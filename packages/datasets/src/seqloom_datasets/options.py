"""Checking the options that users wrote, and calling constructors with them."""

import inspect
import numbers
from collections.abc import Mapping
from typing import Any, TypeVar

from seqloom.errors import ConfigError, did_you_mean

T = TypeVar("T")


def construct(cls: type[T], options: Mapping[str, Any], name: str | None = None) -> T:
    """``cls(**options)``, but a misspelt or missing option is named, and not blamed on a base class's ``__init__``."""
    if not isinstance(options, Mapping):
        raise ConfigError(f"{name or cls.__name__} must be a dict of options, not {options!r:.100}.")
    required, known = _options_of(cls)
    for option, value in options.items():
        if not isinstance(option, str) or (known is not None and option not in known):
            hint = did_you_mean(str(option), known or ())
            raise ConfigError(f"{name or cls.__name__} has no option {option!r:.80}.{hint}")
        if known is not None and known[option] is bool and isinstance(value, str):  # "no" would count as true.
            raise ConfigError(f"{option} of {name or cls.__name__} must be True or False, not {value!r:.80}.")
    for option in required:
        if option not in options:
            raise ConfigError(f"{name or cls.__name__} needs the option {option!r}.")
    return cls(**options)


def check_count(owner: object, option: str, value: Any, *, least: int = 1, below: int | None = None) -> int:
    """An option that must be a whole number, as an int. ``owner`` is named in the message."""
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not is_whole or value < least or (below is not None and value >= below):
        upwards = "up" if below is None else f"to {below - 1}"
        raise ConfigError(f"{option} of {owner} must be an int from {least} {upwards}, not {value!r:.80}.")
    return int(value)


def subclasses_by_name(cls: type[T]) -> dict[str, type[T]]:
    """A class and all that derive from it, but for our internal ones, whose names users may give to theirs.

    Our public ones win over others of the same name, and of those others the newest.
    """
    import seqloom_datasets  # It is still being imported when this module is.

    found, pending = [], [cls]
    while pending:
        found.append(pending.pop(0))
        pending += found[-1].__subclasses__()
    offered = [each for each in found if not is_built_in(each) or each.__name__ in seqloom_datasets.__all__]
    return {each.__name__: each for each in sorted(offered, key=is_built_in)}


def _options_of(cls: type) -> tuple[list[str], dict[str, Any] | None]:
    """The options that must be given, and all that may be with their annotations, or None if that cannot be told."""
    required: list[str] | None = None
    known: dict[str, Any] = {}
    for base in cls.__mro__:
        if "__init__" not in vars(base):
            continue
        _, *parameters = inspect.signature(vars(base)["__init__"]).parameters.values()
        named = [each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
        if required is None:
            required = [each.name for each in named if each.default is each.empty]
        known = {each.name: each.annotation for each in named} | known
        rest = next((each.name for each in parameters if each.kind is each.VAR_KEYWORD), None)
        if rest is None:
            return required, known
        if rest != "kwargs" or not is_built_in(base):  # These may be for itself, and not for its base.
            break
    return required or [], None


def is_built_in(definition: Any) -> bool:
    """Whether a class or a method is defined in this package."""
    return bool(definition.__module__.startswith("seqloom_datasets."))
