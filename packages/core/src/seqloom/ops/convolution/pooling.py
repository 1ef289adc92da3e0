"""Pooling: the maximum or the mean of each window."""

import functools
import math
from collections.abc import Sequence

from seqloom.backend.compositions.windows import taps
from seqloom.backend.dtypes import lowest
from seqloom.errors import ArgumentError
from seqloom.ops.checks import one_of
from seqloom.ops.convolution.windows import Images, Ints, Padding, Window, hide_padding, sliding_windows
from seqloom.ops.diagnosis import explained
from seqloom.ops.support import ZERO, as_floats
from seqloom.tensor import Dim, Layout, Tensor, as_dims, binary, fill_padding, unpacked, wrap


@explained
def pool(
    source: Tensor,
    *,
    nd: int | None = None,
    mode: str,
    pool_size: Ints,
    padding: Padding = "valid",
    dilation_rate: Ints = 1,
    strides: Ints | None = None,
    in_spatial_dims: Dim | Sequence[Dim],
    out_spatial_dims: Dim | Sequence[Dim] | None = None,
    use_mask: bool | None = None,
) -> tuple[Tensor, list[Dim]]:
    """The "max" or the "avg" of the real frames in each window. The pooled dims come last, and are also returned.

    ``strides`` default to ``pool_size``.
    """
    spatial = as_dims(in_spatial_dims)
    if nd not in (None, len(spatial)):
        raise ArgumentError(f"pool{nd}d got {len(spatial)} spatial dims.")
    windows = sliding_windows(spatial, pool_size, pool_size if strides is None else strides, dilation_rate, padding)
    given = None if out_spatial_dims is None else as_dims(out_spatial_dims)
    if one_of("mode", mode, ("max", "avg")) == "max":
        result, dims = _pool(source, windows, given, use_mask, "max")
        if any(window.dim.need_masking() and window.reach for window in windows):
            result = fill_padding(result, dims, ZERO)  # Windows of nothing but padding hold -inf.
        return result, dims
    total, dims = _pool(as_floats(source), windows, given, use_mask, "sum")
    if all(window.padding in ("valid", 0) for window in windows):
        return total / math.prod(window.size for window in windows), dims
    layout = Layout.padded(spatial)
    ones = wrap(source.backend.full(layout.shape(), 1, total.dtype, source.device), layout)
    return total / binary("maximum", _pool(ones, windows, dims, use_mask, "sum")[0], 1), dims


def _pool(
    source: Tensor, windows: list[Window], given: Sequence[Dim] | None, use_mask: bool | None, op: str
) -> tuple[Tensor, list[Dim]]:
    backend, neutral = source.backend, lowest(source.dtype) if op == "max" else 0
    source = unpacked(hide_padding(source, "pool", windows, use_mask, neutral))
    others = source.remaining_dims([window.dim for window in windows])
    feature_dim = source.feature_dim if source.feature_dim in others else None
    channels = () if feature_dim is None else (feature_dim,)
    images = Images(source, windows, channels, given)
    raw = images.raw
    for axis, window in enumerate(windows, 1):
        before, after = window.margins(backend)
        if not (isinstance(before + after, int) and before + after == 0):
            raw = backend.pad(raw, axis, before, after, neutral)
    sizes, strides, dilations = zip(*((w.size, w.stride, w.dilation) for w in windows), strict=True)
    if op == "max":
        raw = backend.max_pool(raw, sizes=sizes, strides=strides, dilations=dilations)
    else:
        raw = functools.reduce(functools.partial(backend.binary, "add"), taps(backend, raw, sizes, strides, dilations))
    return images.result(raw, channels, others, feature_dim), images.out_dims


@explained
def pool1d(
    source: Tensor,
    *,
    mode: str,
    pool_size: Ints,
    padding: Padding = "valid",
    dilation_rate: Ints = 1,
    strides: Ints | None = None,
    in_spatial_dim: Dim,
    out_spatial_dim: Dim | None = None,
) -> tuple[Tensor, Dim]:
    """``pool`` along one dim."""
    result, (dim,) = pool(
        source,
        nd=1,
        mode=mode,
        pool_size=pool_size,
        padding=padding,
        dilation_rate=dilation_rate,
        strides=strides,
        in_spatial_dims=in_spatial_dim,
        out_spatial_dims=out_spatial_dim,
    )
    return result, dim


@explained
def pool2d(
    source: Tensor,
    *,
    mode: str,
    pool_size: Ints,
    padding: Padding = "valid",
    dilation_rate: Ints = 1,
    strides: Ints | None = None,
    in_spatial_dims: Dim | Sequence[Dim],
    out_spatial_dims: Dim | Sequence[Dim] | None = None,
) -> tuple[Tensor, list[Dim]]:
    """``pool`` along two dims."""
    return pool(
        source,
        nd=2,
        mode=mode,
        pool_size=pool_size,
        padding=padding,
        dilation_rate=dilation_rate,
        strides=strides,
        in_spatial_dims=in_spatial_dims,
        out_spatial_dims=out_spatial_dims,
    )


@explained
def pool3d(
    source: Tensor,
    *,
    mode: str,
    pool_size: Ints,
    padding: Padding = "valid",
    dilation_rate: Ints = 1,
    strides: Ints | None = None,
    in_spatial_dims: Dim | Sequence[Dim],
    out_spatial_dims: Dim | Sequence[Dim] | None = None,
) -> tuple[Tensor, list[Dim]]:
    """``pool`` along three dims."""
    return pool(
        source,
        nd=3,
        mode=mode,
        pool_size=pool_size,
        padding=padding,
        dilation_rate=dilation_rate,
        strides=strides,
        in_spatial_dims=in_spatial_dims,
        out_spatial_dims=out_spatial_dims,
    )


@explained
def max_pool(
    source: Tensor,
    *,
    pool_size: Ints,
    padding: Padding = "valid",
    dilation_rate: Ints = 1,
    strides: Ints | None = None,
    in_spatial_dims: Dim | Sequence[Dim],
    out_spatial_dims: Dim | Sequence[Dim] | None = None,
) -> tuple[Tensor, list[Dim]]:
    """``pool`` with the mode "max"."""
    return pool(
        source,
        mode="max",
        pool_size=pool_size,
        padding=padding,
        dilation_rate=dilation_rate,
        strides=strides,
        in_spatial_dims=in_spatial_dims,
        out_spatial_dims=out_spatial_dims,
    )


@explained
def max_pool1d(
    source: Tensor,
    *,
    pool_size: Ints,
    padding: Padding = "valid",
    dilation_rate: Ints = 1,
    strides: Ints | None = None,
    in_spatial_dim: Dim,
    out_spatial_dim: Dim | None = None,
) -> tuple[Tensor, Dim]:
    """``max_pool`` along one dim."""
    result, (dim,) = pool(
        source,
        nd=1,
        mode="max",
        pool_size=pool_size,
        padding=padding,
        dilation_rate=dilation_rate,
        strides=strides,
        in_spatial_dims=in_spatial_dim,
        out_spatial_dims=out_spatial_dim,
    )
    return result, dim
