"""The options that layers have whatever their class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import seqloom as sl
from seqloom_netdict.axes import Axes, check_description
from seqloom_netdict.errors import WrongValueError
from seqloom_netdict.schema import Rate

_OUT_TYPE_KEYS = ("dim", "dtype", "sparse", "shape", "name", "batch_dim_axis", "time_dim_axis", "feature_dim_axis")


def _out_type(value: Any) -> Any:
    if not isinstance(value, Mapping) or not set(value) <= set(_OUT_TYPE_KEYS):
        raise WrongValueError(f"a dict with keys among {', '.join(_OUT_TYPE_KEYS)}")
    return value


def _noise_shape(value: Any) -> Any:
    if not isinstance(value, Mapping | list | tuple):
        raise WrongValueError("a dict or a tuple")
    for axes in value if isinstance(value, Mapping) else ():
        check_description(axes)
    return value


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
