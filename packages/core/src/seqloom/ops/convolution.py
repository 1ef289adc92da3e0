"""Convolution and pooling. A window sees nothing of the padding, and its place does not depend on the batch."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from seqloom.backend import Array, Backend, Scalar, Size
from seqloom.backend.compositions.windows import taps
from seqloom.backend.dtypes import lowest
from seqloom.errors import ArgumentError, DimError
from seqloom.ops.matmul import explain_mismatch
from seqloom.ops.packed_convolution import PackedImages
from seqloom.ops.support import fit_width, is_masked, one_of, one_per_axis, result_dim
from seqloom.switches import get_switches
from seqloom.tensor import Dim, Layout, Tensor, arrange, as_dims, binary, fill_padding, unpacked, wrap
from seqloom.tensor.axes import calling_op

Padding = str | int | Sequence[int]
Ints = int | Sequence[int]


@dataclass(frozen=True)
class Window:
    """How a window slides along one dim. ``padding`` is "valid", "same" or the number of zeros at each end."""

    dim: Dim
    size: int
    stride: int
    dilation: int
    padding: str | int

    @property
    def reach(self) -> int:
        """How far its last position is from its first."""
        return (self.size - 1) * self.dilation

    def out_dim(self) -> Dim:
        """The dim of its places."""
        if self.padding == "same":
            return self.dim.ceildiv_right(self.stride)
        return (self.dim + (2 * (0 if isinstance(self.padding, str) else self.padding) - self.reach)).ceildiv_right(
            self.stride
        )

    def margins(self, backend: Backend) -> tuple[Size, Size]:
        """What to add before and after the padded array. At least one window then fits."""
        width = self.dim.width
        if self.padding != "same":
            before = after = 0 if isinstance(self.padding, str) else self.padding
        elif self.stride == 1 or get_switches().consistent_same_padding:
            before, after = self.reach // 2, self.reach - self.reach // 2
        else:
            total = backend.larger_size(self.reach - (width - 1 - (width - 1) // self.stride * self.stride), 0)
            before, after = total // 2, total - total // 2
        return before, backend.larger_size(after, self.reach + 1 - before - width)


def sliding_windows(
    dims: Sequence[Dim],
    sizes: Dim | int | Sequence[Dim | int],
    strides: Ints | None,
    dilations: Ints | None,
    padding: Padding,
) -> list[Window]:
    """A window for each of ``dims``, from a user's arguments."""
    count = len(dims)
    if isinstance(padding, str):
        padding = one_of("padding", padding.lower(), ("valid", "same"))
    settings: list[list[Any]] = [
        [n.dimension if isinstance(n, Dim) else n for n in one_per_axis("the window size", sizes, count)],
        one_per_axis("strides", strides or 1, count),
        one_per_axis("dilation_rate", dilations or 1, count),
        one_per_axis("padding", padding, count),
    ]
    if not 1 <= count <= 3 or any(n < 1 for numbers in settings[:3] for n in numbers):
        raise ArgumentError(f"{calling_op()} needs one to three spatial dims, and sizes and strides from 1 up.")
    return [Window(*fields) for fields in zip(as_dims(dims), *settings, strict=True)]


def make_conv_out_spatial_dims(
    in_spatial_dims: Sequence[Dim],
    *,
    filter_size: Ints | Sequence[Dim | int],
    padding: Padding,
    strides: Ints = 1,
    dilation_rate: Ints = 1,
    description_prefix: str | None = None,
) -> list[Dim]:
    """The dims that a convolution gives. They are derived dims, named by their formula and not by the prefix."""
    return [
        window.out_dim() for window in sliding_windows(in_spatial_dims, filter_size, strides, dilation_rate, padding)
    ]


class Images:
    """A tensor as the array ``[n, spatial..., channels]`` that the kernels take, and the way back."""

    def __init__(
        self, source: Tensor, windows: Sequence[Window], channels: tuple[Dim, ...], given: Sequence[Dim] | None
    ):
        spatial = [window.dim for window in windows]
        self.source, self.backend = source, source.backend
        self.out_dims = [result_dim(given[i] if given else None, window.out_dim()) for i, window in enumerate(windows)]
        layout = source.layout.unpacked().with_last([*spatial, *channels])
        self.outer_axes = layout.axes[: -len(spatial) - len(channels)]
        raw = arrange(source, layout.axes)
        shape, cut = self.backend.shape(raw), len(self.outer_axes)
        self.outer_shape, end = shape[:cut], cut + len(spatial)
        self.raw = self.backend.reshape(raw, (math.prod(self.outer_shape), *shape[cut:end], math.prod(shape[end:])))

    def result(self, raw: Array, channels: tuple[Dim, ...], dims: Sequence[Dim], feature_dim: Dim | None) -> Tensor:
        """Wrap a kernel's output. It stays channels-last in storage, and ``dims`` come before the spatial dims."""
        for axis, dim in enumerate(self.out_dims, 1):
            raw = fit_width(self.backend, raw, axis, dim.width)
        inner = (*self.out_dims, *channels)
        raw = self.backend.reshape(raw, (*self.outer_shape, *(dim.width for dim in inner)))
        return wrap(raw, Layout((*dims, *self.out_dims), (*self.outer_axes, *inner), feature_dim))


def _hide_padding(source: Tensor, op: str, windows: list[Window], use_mask: bool | None, value: Scalar) -> Tensor:
    """Fill the padding along the dims where a real output's window can reach it."""
    if not is_masked(op, use_mask):
        return source
    reached = [w.dim for w in windows if (w.reach if w.padding == "same" else w.padding not in ("valid", 0))]
    return fill_padding(source, reached, value)


def conv(
    source: Tensor,
    *,
    in_dim: Dim,
    out_dim: Dim,
    in_spatial_dims: Sequence[Dim],
    out_spatial_dims: Sequence[Dim] | None = None,
    filter: Tensor,
    filter_size: Sequence[Dim],
    padding: Padding,
    strides: Ints | None = None,
    dilation_rate: Ints | None = None,
    groups: int | None = None,
    bias: Tensor | None = None,
    use_mask: bool | None = None,
) -> tuple[Tensor, list[Dim]]:
    """Cross-correlate with ``filter``, which has ``out_dim``, ``in_dim / groups`` and ``filter_size``.

    The result has ``[other dims, out_dim, spatial dims]``, and comes with its spatial dims.
    """
    windows = sliding_windows(in_spatial_dims, filter_size, strides, dilation_rate, padding)
    backend = source.backend
    images: Images | PackedImages | None = None
    if out_spatial_dims is None and is_masked("conv", use_mask):
        products = math.prod(dim.width for dim in (*filter.dims, *in_spatial_dims[1:]))
        images = PackedImages.of(source, windows, in_dim, products)
    if images is None:
        source = _hide_padding(source, "conv", windows, use_mask, 0)
        images = Images(source, windows, (in_dim,), out_spatial_dims)
    try:
        raw = backend.conv(
            images.raw,
            _filter_array(filter, out_dim, filter_size, in_dim.width // (groups or 1)),
            None if bias is None else bias.storage,
            strides=[window.stride for window in windows],
            dilations=[window.dilation for window in windows],
            padding=[window.margins(backend) for window in windows],
            groups=groups or 1,
        )
    except Exception:
        explain_mismatch(source, filter)
        raise
    others = source.remaining_dims([*in_spatial_dims, in_dim])
    return images.result(raw, (out_dim,), (*others, out_dim), out_dim), images.out_dims


def _filter_array(filter: Tensor, out_dim: Dim, filter_size: Sequence[Dim], inputs: int) -> Array:
    """The filter as ``[out, in / groups, window...]``. If the first two are the same dim, they are in that order."""
    if filter.dims[:1] == (out_dim,) and list(filter.dims[2:]) == list(filter_size) and filter.dims[1].width == inputs:
        return arrange(filter, filter.dims)
    rest = filter.remaining_dims([out_dim, *filter_size])
    if len(rest) != 1 or rest[0].width != inputs:
        raise DimError(f"{calling_op()} needs a filter with {inputs} inputs for each output, but got {filter}.")
    return arrange(filter, (out_dim, *rest, *filter_size))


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
    windows = sliding_windows(spatial, pool_size, strides or pool_size, dilation_rate, padding)
    given = None if out_spatial_dims is None else as_dims(out_spatial_dims)
    if one_of("mode", mode, ("max", "avg")) == "max":
        result, dims = _pool(source, windows, given, use_mask, "max")
        if any(window.dim.need_masking() and window.reach for window in windows):
            result = fill_padding(result, dims, 0)  # Windows of nothing but padding hold -inf.
        return result, dims
    total, dims = _pool(source, windows, given, use_mask, "sum")
    if all(window.padding in ("valid", 0) for window in windows):
        return total / math.prod(window.size for window in windows), dims
    layout = Layout.padded(spatial)
    ones = wrap(source.backend.full(layout.shape(), 1, source.dtype, source.device), layout)
    return total / binary("maximum", _pool(ones, windows, dims, use_mask, "sum")[0], 1), dims


def _pool(
    source: Tensor, windows: list[Window], given: Sequence[Dim] | None, use_mask: bool | None, op: str
) -> tuple[Tensor, list[Dim]]:
    backend, neutral = source.backend, lowest(source.dtype) if op == "max" else 0
    source = unpacked(_hide_padding(source, "pool", windows, use_mask, neutral))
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
