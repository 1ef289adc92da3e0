"""What the layers of a network share, in one call and in all of them."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Protocol

import seqloom as sl


class Closable(Protocol):
    def close(self) -> object: ...


@dataclass(frozen=True)
class Variable:
    """A parameter that a layer has asked for."""

    layer: str
    shape: tuple[int, ...]
    initial: Any
    dtype: str | None
    auxiliary: bool
    trainable: bool


@dataclass
class Facts:
    """What holds for a network in every call. Those with defaults are found by its trial run."""

    behavior_version: int
    mask_padding: bool
    declared_dims: Collection[sl.Dim]
    variables: dict[str, Variable] = field(default_factory=dict)
    target_sizes: dict[str, int | None] = field(default_factory=dict)
    looks_across_time: bool = False
    padding_leaks: bool = False
    with_side_effects: list[str] = field(default_factory=list)


@dataclass
class Call:
    """What the layers of one call share. The trial run has no model, and neither it nor a dry run has resources."""

    facts: Facts
    data: sl.TensorDict
    model: sl.Module | None
    resources: dict[str, Closable] | None
    aliases: dict[sl.Dim, sl.Dim] = field(default_factory=dict)
