"""Layers that split, merge, add, remove or relabel axes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import seqloom as sl
from seqloom.errors import ConfigError, DimError
from seqloom_netdict.axes import Axes, batch_of, in_place_of, renamed, time_of, whole, with_features
from seqloom_netdict.builtin_layer import BuiltinLayer
from seqloom_netdict.registry import register_layer
from seqloom_netdict.schema import Source


def _not_the_batch(dims: Sequence[sl.Dim]) -> None:
    if any(dim.is_batch_dim() for dim in dims):
        raise ConfigError("reshaping the batch axis is not supported")


@register_layer("split_dims")
def split_dims(
    layer: BuiltinLayer,
    x: sl.Tensor,
    *,
    axis: Axes,
    dims: Sequence[int | sl.Dim],
    pad_to_multiples: bool | None = None,
    pad_value: float = 0,
) -> sl.Tensor:
    dim = layer.axis(x, axis)
    _not_the_batch([dim])
    sizes = [part.dimension or -1 if isinstance(part, sl.Dim) else part for part in dims]
    known = math.prod(size for size in sizes if size != -1)
    if sizes.count(-1) > 1 or known < 1:
        raise ConfigError(f"dims={dims} needs positive sizes, and at most one that is -1")
    if dim.is_dynamic() and (-1 not in sizes or math.prod(sizes[: sizes.index(-1)]) != 1):
        raise ConfigError(f"a dynamic axis can only be split as (-1, ...), not as {dims}")
    rest = dim.ceildiv_right(known) if dim.is_dynamic() else layer.dim(-(-dim.width // known))
    parts = [rest if size == -1 else layer.dim(part) for size, part in zip(sizes, dims, strict=True)]
    value = pad_value if sl.is_float_dtype(x.dtype) else int(pad_value)
    if known == 1 and -1 in sizes and dim.is_dynamic():
        y = sl.expand_dims(x, [part for part in parts if part != dim])
    else:
        y, source = whole(x, dim) if layer.leaks(dim) else (x, dim)
        pads = dim.is_dynamic() or pad_to_multiples
        y = sl.split_dims(y, axis=source, dims=parts, pad_to_multiples=pads or None, pad_value=value)
    y = in_place_of(with_features(y, parts[-1] if dim == x.feature_dim else x.feature_dim), x, {dim: parts})
    name = dims[sizes.index(-1)] if -1 in sizes else None
    return layer.named(y, rest, name) if isinstance(name, sl.Dim) else y


@register_layer("merge_dims")
def merge_dims(layer: BuiltinLayer, x: sl.Tensor, *, axes: Axes, keep_order: bool | None = None) -> sl.Tensor:
    dims = layer.axes(x, axes)
    _not_the_batch(dims)
    if not (layer.behavior_version >= 6 if keep_order is None else keep_order):
        dims = [dim for dim in x.dims if dim in dims]
    if any(dim.is_dynamic() for dim in dims[1:]):
        raise DimError(f"a dynamic axis must be the first of those that it merges, but they are {dims}")
    layer.looks_along(*dims)
    y, merged = sl.merge_dims(x, dims=dims)
    place = x.feature_dim if x.feature_dim in dims else min(dims, key=x.dims.index)
    y = in_place_of(y, x, {dim: [merged] if dim == place else [] for dim in dims})
    return layer.named(y, merged, layer.given_out_dim)


@register_layer("expand_dims")
def expand_dims(
    layer: BuiltinLayer,
    x: sl.Tensor,
    *,
    axis: int | Literal["f", "feature", "s", "spatial", "t", "time"],
    dim: int | sl.Dim = 1,
) -> sl.Tensor:
    new, dims = layer.dim(dim), list(x.dims)
    if isinstance(axis, int):
        place = axis if axis >= 0 else len(dims) + 1 + axis
    else:
        place = len(dims) if x.feature_dim is None else dims.index(x.feature_dim) + (axis[0] == "f")
    dims.insert(place, new)
    is_feature = not x.sparse and (place == len(dims) - 1 if isinstance(axis, int) else axis[0] == "f")
    return with_features(sl.expand_dim(x, new).copy_transpose(dims), new if is_feature else x.feature_dim)


@register_layer("squeeze")
def squeeze(layer: BuiltinLayer, x: sl.Tensor, *, axis: Axes, allow_no_op: bool = False) -> sl.Tensor:
    for dim in layer.axes(x, axis):
        x = sl.gather(x, indices=0, axis=dim) if layer.is_trial and dim.is_dynamic() else sl.squeeze(x, dim)
    return x


def _check_roles(options: Mapping[str, Any]) -> list[str]:
    roles = [role for role in options.get("set_axes") or () if str(role).lower() not in ("b", "t", "f")]
    return [f"set_axes has the key {role!r}, which is none of 'B', 'T' and 'F'" for role in roles]


@register_layer("reinterpret_data", check=_check_roles)
def reinterpret_data(
    layer: BuiltinLayer,
    x: sl.Tensor,
    *,
    size_base: Source | None = None,
    set_axes: Mapping[str, Any] | None = None,
    set_dim_tags: Mapping[Any, sl.Dim] | Sequence[tuple[Any, sl.Dim]] | None = None,
    set_sparse: bool | None = None,
    set_sparse_dim: int | sl.Dim | None = None,
    increase_sparse_dim: int | None = None,
    enforce_batch_major: bool = False,
    enforce_time_major: bool = False,
) -> sl.Tensor:
    roles = {role.lower(): [] if axis is None else [layer.axis(x, axis)] for role, axis in (set_axes or {}).items()}
    x = with_features(x, next(iter(roles["f"]), None)) if "f" in roles else x
    if roles.get("b", batch_of(x)) != batch_of(x) or roles.get("t", time_of(x)) not in (time_of(x), []):
        raise ConfigError(f"set_axes can only choose the feature axis of {x}")
    if size_base is not None:
        x = _with_lengths(layer, x, layer.axis(size_base, "T"))
    for dim, name in [(layer.axis(x, axis), name) for axis, name in dict(set_dim_tags or {}).items()]:
        x = layer.named(x, dim, name)
    if increase_sparse_dim:
        set_sparse_dim = (x.dim or 0) + increase_sparse_dim
    if set_sparse is False:
        x = sl.set_sparse_dim(x, None)
    elif set_sparse_dim is not None or (set_sparse and not x.sparse):
        classes = sl.Dim(None, name=f"{layer.name}:labels") if set_sparse_dim is None else layer.dim(set_sparse_dim)
        x = sl.set_sparse_dim(with_features(x, None), classes)
    first = batch_of(x) if enforce_batch_major else time_of(x) if enforce_time_major else []
    return x.copy_transpose(first + x.remaining_dims(first))


def _with_lengths(layer: BuiltinLayer, x: sl.Tensor, base: sl.Dim) -> sl.Tensor:
    """Frames beyond the longest of the new lengths stay in RETURNN's array, where later layers can see them."""
    time = layer.axis(x, "T")
    leaks = time != base and layer.leaks(time)
    if leaks and base.is_dynamic():
        width = x.backend.larger_size(time.width, base.width)
        if type(width) is not int or width != base.width:
            base = sl.Dim(base.get_size_tensor(), name=base.name)
            base.record_width(width)
    return renamed(x if leaks or time == base else x.copy_masked(0, dims=[time]), time, base)
