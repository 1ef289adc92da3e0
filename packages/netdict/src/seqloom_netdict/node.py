"""A layer of the dict after reading: its options checked, and its sources resolved."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import seqloom as sl
from seqloom_netdict.common_options import Common, Dropout
from seqloom_netdict.registry import LayerClass
from seqloom_netdict.schema import Reference

DATA = "data:"
"""The start of the names of the inputs."""


@dataclass(frozen=True)
class Loss:
    """A layer's loss."""

    function: Callable[..., tuple[sl.Tensor | None, sl.Tensor | None]]
    options: Mapping[str, Any]
    scale: float
    normalized: bool


@dataclass(kw_only=True)
class Node:
    """A layer under its full name, such as ``SUBNETWORK/LAYER``. Other layers are given by theirs."""

    name: str
    scope: str
    """The start of its variables' keys."""
    layer_class: LayerClass | None = None
    """None if it has a problem."""
    common: Common = field(default_factory=Common)
    dropout: Dropout = field(default_factory=Dropout)
    options: Mapping[str, Any] = field(default_factory=dict)
    batch_norm: Mapping[str, Any] | None = None
    trainable: bool = True
    sources: Sequence[str] = ()
    target: str | None = None
    loss: Loss | None = None

    @property
    def needs(self) -> list[str]:
        """The layers and inputs that its output is computed from."""
        return [*self.sources, *(value.name for value in self.options.values() if isinstance(value, Reference))]

    @property
    def sized_by(self) -> str | None:
        """The target, unless the options give a size."""
        return self.target if self.common.size is None else None

    @property
    def needs_in_trial(self) -> list[str]:
        """A target is among them only where it gives the size, since a layer may be its own target's source."""
        return self.needs if self.sized_by is None else [*self.needs, self.sized_by]

    def key(self, name: str) -> str:
        """The key of one of its variables."""
        return f"{self.scope}/{name}" if self.scope else name
