"""Layers that pick, add or reduce positions along an axis."""

from collections.abc import Sequence
from typing import Any, Literal

import seqloom as sl
from seqloom.errors import ConfigError
from seqloom_netdict.axes import Axes, either_axes, in_place_of, renamed, whole, with_features
from seqloom_netdict.builtin_layer import BuiltinLayer
from seqloom_netdict.registry import register_layer
from seqloom_netdict.schema import Source


@register_layer("slice")
def slice(
    layer: BuiltinLayer,
    x: sl.Tensor,
    *,
    axis: Axes,
    slice_start: int | None = None,
    slice_end: int | None = None,
    slice_step: int | None = None,
) -> sl.Tensor:
    dim = layer.axis(x, axis)
    layer.looks_along(dim)
    if dim.is_static():
        picks = range(dim.width)[slice_start:slice_end:slice_step]
        y, part = sl.slice(x, axis=dim, start=picks.start, size=len(picks), step=slice_step)
    else:  # As a number, an end would fix the size even of shorter sequences.
        last = slice_end if slice_end is None or slice_end < 0 else sl.convert_to_tensor(slice_end, device="cpu")
        y, part = sl.slice(x, axis=dim, start=slice_start, end=last, step=slice_step)
    if (slice_step or 1) < 0 and layer.leaks(dim):  # RETURNN turns the padded array round.
        padded, full = whole(x, dim)
        y = renamed(*sl.slice(padded, axis=full, start=slice_start, end=slice_end, step=slice_step), part)
    y = in_place_of(with_features(y, part if dim == x.feature_dim else x.feature_dim), x, {dim: [part]})
    return layer.named(y, part, layer.given_out_dim)


@register_layer("gather")
def gather(
    layer: BuiltinLayer, x: sl.Tensor, *, axis: Axes, position: int | Source, clip_to_valid: bool = False
) -> sl.Tensor:
    dim = layer.axis(x, axis)
    layer.looks_along(dim)
    if not clip_to_valid and not layer.leaks(dim):
        x = x.copy_masked(0, dims=[dim])
    clipped = clip_to_valid or (layer.is_trial and dim.is_dynamic())
    y = sl.gather(x, indices=position, axis=dim, clip_to_valid=clipped)
    return in_place_of(y, x, {dim: [new for new in y.dims if new == dim or new not in x.dims]})


@register_layer("pad")
def pad(
    layer: BuiltinLayer,
    x: sl.Tensor,
    *,
    axes: Axes,
    padding: int | Sequence[Any],
    value: float = 0,
    mode: Literal["constant", "reflect", "replication"] = "constant",
    out_dims: sl.Dim | Sequence[sl.Dim] | None = None,
    handle_dynamic_dims: bool | None = None,
) -> sl.Tensor:
    dims = layer.axes(x, axes)
    pair = (padding, padding) if isinstance(padding, int) else padding
    pairs: Sequence[Any] = pair if any(isinstance(part, list | tuple) for part in pair) else [pair] * len(dims)
    given = [out_dims] if isinstance(out_dims, sl.Dim) else out_dims
    names: Sequence[sl.Dim | None] = [None] * len(dims) if given is None else given
    if len(pairs) != len(dims) or len(names) != len(dims):
        raise ConfigError(f"padding={padding} and out_dims do not fit its {len(dims)} axes")
    each = layer.behavior_version >= 21 if handle_dynamic_dims is None else handle_dynamic_dims
    options: dict[str, Any] = {"mode": mode.replace("replication", "replicate"), "handle_dynamic_dims": True}
    options["value"] = value if sl.is_float_dtype(x.dtype) else int(value)
    for dim, sides, name in zip(dims, pairs, names, strict=True):
        left, right = (int(side.width if isinstance(side, sl.Dim) else side) for side in sides)
        layer.looks_along(dim)
        y, source = whole(x, dim) if not each and layer.leaks(dim) else (x, dim)
        y, (longer,) = sl.pad(y, axes=[source], padding=[(left, right)], **options)
        y = in_place_of(renamed(y, longer, left + dim + right), x, {dim: [left + dim + right]})
        x = layer.named(y, left + dim + right, name)
    return x


@register_layer("window")
def window(
    layer: BuiltinLayer,
    x: sl.Tensor,
    *,
    window_size: int | None = None,
    window_dim: sl.Dim | None = None,
    window_left: int | None = None,
    window_right: int | None = None,
    axis: Axes = "T",
    padding: Literal["same", "valid"] = "same",
    stride: int = 1,
    out_spatial_dim: sl.Dim | None = None,
) -> sl.Tensor:
    if (size := window_dim or window_size) is None:
        raise ConfigError("it needs window_size")
    dim, within = layer.axis(x, axis), layer.dim(size)
    y, starts = sl.window(
        x,
        spatial_dim=dim,
        window_dim=within,
        window_left=window_left,
        window_right=window_right,
        padding=padding,
        stride=stride,
        use_mask=not layer.leaks(dim),
    )
    if layer.behavior_version < 18:
        y = in_place_of(y, x, {dim: [starts, within]})
    else:
        first = [within, starts] if stride == 1 else [starts, within]
        y = y.copy_transpose(first + x.remaining_dims(dim))
    return layer.named(with_features(y, within if dim == x.feature_dim else x.feature_dim), starts, out_spatial_dim)


@register_layer("reduce")
def reduce(
    layer: BuiltinLayer,
    x: sl.Tensor,
    *,
    mode: Literal["sum", "mean", "avg", "max", "min", "logsumexp", "argmax", "argmin", "any", "all"],
    axes: Axes | None = None,
    axis: Axes | None = None,
    keep_dims: bool = False,
    use_time_mask: bool | None = None,
) -> sl.Tensor:
    dims = layer.axes(x, either_axes(axis, axes))
    layer.looks_along(*dims)
    masked = use_time_mask is not False or not layer.leaks(*dims)
    y = sl.reduce(x, mode=mode.replace("avg", "mean"), axis=dims, use_mask=masked)
    y = sl.cast(y, "int32") if mode.startswith("arg") else sl.cast(y, x.dtype) if mode == "sum" else y
    kept = {dim: [layer.dim(1)] if keep_dims else [] for dim in dims}
    y = in_place_of(sl.expand_dims(y, [new for added in kept.values() for new in added]), x, kept)
    features = [] if y.sparse or x.feature_dim is None else kept.get(x.feature_dim, [x.feature_dim])
    return with_features(y, features[0] if features else None)
