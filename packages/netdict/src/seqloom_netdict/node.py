"""A layer of the dict after reading: its options checked, and its sources resolved."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import seqloom as sl
from seqloom.errors import ConfigError
from seqloom_netdict.axes import Axes, check_description
from seqloom_netdict.registry import LayerClass
from seqloom_netdict.schema import Reference

DATA = "data:"
"""The start of the names of the inputs."""

_OUT_TYPE_KEYS = ("dim", "dtype", "sparse", "shape", "name", "batch_dim_axis", "time_dim_axis", "feature_dim_axis")


def _out_type(value: Any) -> Any:
    if not isinstance(value, Mapping) or not set(value) <= set(_OUT_TYPE_KEYS):
        raise ConfigError(f"it must be a dict with keys among {', '.join(_OUT_TYPE_KEYS)}")
    return value


def _rate(value: Any) -> float:
    if not isinstance(value or 0, int | float) or not 0 <= (value or 0) < 1:
        raise ConfigError("it must be from 0 to below 1")
    return float(value or 0)


def _noise_shape(value: Any) -> Any:
    if not isinstance(value, Mapping | list | tuple):
        raise ConfigError("it must be a dict or a tuple")
    for axes in value if isinstance(value, Mapping) else ():
        check_description(axes)
    return value


Rate = Annotated[float, _rate]


@dataclass(frozen=True, kw_only=True)
class Dropout:
    """The options of every layer that joins its sources."""

    dropout: Rate = 0.0
    dropout_axis: Axes | None = None
    dropout_noise_shape: Annotated[Any, _noise_shape] | None = None
    dropout_on_forward: bool = False


@dataclass(frozen=True, kw_only=True)
class Common:
    """The options of every layer."""

    n_out: int | None = None
    in_dim: sl.Dim | None = None
    out_dim: sl.Dim | None = None
    out_type: Annotated[Mapping[str, Any], _out_type] | None = None
    out_shape: Any = None
    target: str | None = None
    loss: str | None = None
    loss_opts: Mapping[str, Any] | None = None
    loss_scale: float | None = None
    L2: float | None = None
    trainable: bool = True
    batch_norm: bool | Mapping[str, Any] | None = None
    name_scope: str | None = None
    is_output_layer: bool | None = None
    only_on_eval: bool = False
    only_on_search: bool = False
    register_as_extern_data: str | None = None
    extra_deps: Sequence[str] = ()

    @property
    def size(self) -> int | None:
        """The number of features or classes that the options ask for."""
        if self.out_dim is not None and self.out_dim.is_static():
            return self.out_dim.dimension
        return (self.out_type or {}).get("dim") if self.n_out is None else self.n_out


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
