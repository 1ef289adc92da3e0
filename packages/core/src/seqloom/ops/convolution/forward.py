"""Convolution."""

import math
from collections.abc import Sequence

from seqloom.backend import Array
from seqloom.errors import DimError
from seqloom.ops.checks import require_at_least
from seqloom.ops.convolution.packed import PackedImages
from seqloom.ops.convolution.windows import Images, Ints, Padding, hide_padding, require_bias_of, sliding_windows
from seqloom.ops.diagnosis import explained
from seqloom.ops.layers.linear import explain_mismatch
from seqloom.ops.support import is_masked
from seqloom.tensor import Dim, Tensor, arrange, as_dims
from seqloom.tensor.alignment import may_be_mistake
from seqloom.tensor.axes import calling_op


@explained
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
    in_spatial_dims, backend, groups = as_dims(in_spatial_dims), source.backend, 1 if groups is None else groups
    windows = sliding_windows(in_spatial_dims, filter_size, strides, dilation_rate, padding)
    require_bias_of(out_dim, bias)
    require_at_least("groups", groups, 1)
    if in_dim.width % groups or out_dim.width % groups:
        raise DimError(f"{calling_op()} cannot divide both {in_dim} and {out_dim} into {groups} groups.")
    images: Images | PackedImages | None = None
    if out_spatial_dims is None and is_masked("conv", use_mask):
        products = math.prod(dim.width for dim in (*filter.dims, *in_spatial_dims[1:]))
        images = PackedImages.of(source, windows, in_dim, products)
    if images is None:
        source = hide_padding(source, "conv", windows, use_mask, 0)
        images = Images(source, windows, (in_dim,), out_spatial_dims)
    try:
        raw = backend.conv(
            images.raw,
            _filter_array(filter, out_dim, filter_size, in_dim.width // groups),
            None if bias is None else bias.storage,
            strides=[window.stride for window in windows],
            dilations=[window.dilation for window in windows],
            padding=[window.margins(backend) for window in windows],
            groups=groups,
        )
    except Exception as error:
        if may_be_mistake(error):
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
