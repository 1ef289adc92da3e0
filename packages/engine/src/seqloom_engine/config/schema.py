"""How an option is declared. :mod:`.parsing` checks configs by these declarations, and :mod:`.manual` explains them.

An option is a field of a dataclass. Its annotation says what it accepts, with ``Literal`` for a choice and a subclass
of :class:`Keys` for a dict with known keys. :func:`option` adds the rest.
"""

import types
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, ClassVar, Literal, NamedTuple

Function = Callable[..., Any]
REQUIRED: Any = MISSING
"""In place of a default, for a key that has to be given."""

_NOUNS: dict[Any, str] = {
    bool: "True or False",
    int: "an integer",
    float: "a number",
    str: "a string",
    Mapping: "a dict",
    Sequence: "a list",
    Collection: "a list",
    Callable: "a function",
    Any: "anything",
}


class Alias(NamedTuple):
    """Another name of an option."""

    name: str
    form: str = ""
    """What its value is, if that is not simply the option's. :mod:`.aliases` then has the code to translate it."""


@dataclass(frozen=True)
class Details:
    """What an annotation and a default leave unsaid."""

    meaning: str
    """One or two sentences of Markdown, with links relative to ``docs/``."""
    minimum: float | None
    maximum: float | None
    arguments: Sequence[str] | None
    """The keyword arguments that a function gets, of which it may take any."""
    may_go_unused: bool
    """Only some tasks call this function, so other arguments are refused when it is called and not before."""
    aliases: Sequence[Alias]
    accepts: str | None
    """In words, where the annotation is ``Any`` because another package checks the value."""


def option(
    default: Any,
    meaning: str,
    *,
    minimum: float | None = None,
    maximum: float | None = None,
    arguments: Sequence[str] | None = None,
    may_go_unused: bool = False,
    aliases: Sequence[Alias] = (),
    accepts: str | None = None,
) -> Any:
    """Declare an option, or a key of one. See :class:`Details`."""
    details = Details(meaning, minimum, maximum, arguments, may_go_unused, aliases, accepts)
    return field(default=default, metadata={Details: details})


@dataclass(frozen=True, kw_only=True)
class Keys:
    """The value of a dict-valued option. As ``Keys | Literal[False]``, the option also takes True for an empty dict."""

    takes_others: ClassVar[bool] = False
    others: Mapping[str, Any] = field(default_factory=dict)
    """With ``takes_others``, the keys that are not declared."""

    def as_dict(self) -> dict[str, Any]:
        """The keys that are not None, and the others."""
        values = {key.name: getattr(self, key.attribute) for key in declarations(type(self))}
        return {name: value for name, value in values.items() if value is not None} | dict(self.others)


@dataclass(frozen=True)
class Declaration:
    """One option, or one key of an option."""

    attribute: str
    annotation: Any
    default: Any
    details: Details

    @property
    def name(self) -> str:
        """As a config spells it, which may be a keyword of Python."""
        return self.attribute.removesuffix("_")

    @property
    def keys(self) -> type[Keys] | None:
        """The keys of its dict, or of each dict in its dict."""
        members = alternatives(self.annotation)
        return next(filter(is_keys, [*members, *(inner for x in members for inner in typing.get_args(x))]), None)


def declarations(cls: type) -> list[Declaration]:
    """The options of a dataclass, in their order."""
    return [Declaration(f.name, f.type, f.default, f.metadata[Details]) for f in fields(cls) if Details in f.metadata]


def alternatives(annotation: Any) -> tuple[Any, ...]:
    """The members of a union, or else the annotation alone."""
    is_union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    return typing.get_args(annotation) if is_union else (annotation,)


def is_keys(annotation: Any) -> typing.TypeGuard[type[Keys]]:
    return isinstance(annotation, type) and issubclass(annotation, Keys)


def describe_type(annotation: Any) -> str:
    """What an annotation accepts, such as "an integer or a function"."""
    nouns: list[str] = []
    for member in alternatives(annotation):
        if member == Literal[False]:
            nouns[:0] = ["True", "False"]
        elif typing.get_origin(member) is Literal:
            nouns += [f'"{choice}"' for choice in typing.get_args(member)]
        elif member is not types.NoneType:
            nouns += _NOUNS[Mapping if is_keys(member) else typing.get_origin(member) or member].split(" or ")
    return " or ".join(filter(None, [", ".join(nouns[:-1]), nouns[-1]]))
