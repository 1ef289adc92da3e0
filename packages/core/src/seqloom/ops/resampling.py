"""Making more of each frame: overlapping windows, and repetitions."""

import math

from seqloom.backend import Scalar, Size
from seqloom.errors import ArgumentError, DimError
from seqloom.ops.checks import filler_for, one_of, require_at_least, require_axes, require_integers, values_on_host
from seqloom.ops.diagnosis import explained
from seqloom.ops.indexing import gather
from seqloom.ops.reduce import cumsum, reduce_sum
from seqloom.ops.reshaping import expand_dims
from seqloom.ops.scatter import count_positions
from seqloom.ops.support import dim_of_sizes, is_masked, positions_like, result_dim, sizes_like, with_roles
from seqloom.tensor import Dim, Tensor, align, binary, cast, convert_to_tensor, fill_padding, where, wrap


@explained
def window(
    source: Tensor,
    *,
    spatial_dim: Dim,
    window_dim: Dim,
    window_right: Dim | int | None = None,
    window_left: Dim | int | None = None,
    padding: str = "same",
    pad_value: float | None = None,
    stride: int = 1,
    out_spatial_dim: Dim | None = None,
    use_mask: bool | None = None,
) -> tuple[Tensor, Dim]:
    """A window at every ``stride``-th frame, and their dim. It follows ``window_dim``, or with a stride precedes it.

    "valid" keeps the windows within each sequence. With "same" they reach ``window_left`` frames back and
    ``window_right`` ahead, by default half each and an odd one ahead, and hold ``pad_value`` (0) beyond the ends.
    """
    require_at_least("stride", stride, 1)
    require_axes("the tensor", source, spatial_dim)
    value = filler_for(source, pad_value)
    if window_dim.need_masking():
        raise DimError(f"window needs a window_dim that has one size for all sequences, but got {window_dim}.")
    if one_of("padding", padding.lower(), ("same", "valid")) == "valid":
        starts, left = spatial_dim + 1 - (window_dim.dimension or window_dim), 0
    else:
        starts, left = spatial_dim, _reach_back(window_dim, window_left, window_right)
        if is_masked("window", use_mask):
            source = fill_padding(source, [spatial_dim], value)
    out_dim = result_dim(out_spatial_dim, starts.ceildiv_right(stride))
    result = cut_windows(source, spatial_dim, out_dim, window_dim, stride, left, value)
    order = (window_dim, out_dim) if stride == 1 else (out_dim, window_dim)
    return result.copy_transpose(source.layout.unpacked().replace(spatial_dim, *order).dims), out_dim


def _reach_back(window_dim: Dim, left: Dim | int | None, right: Dim | int | None) -> Size:
    reach = window_dim.width - 1
    back, ahead = (n.width if isinstance(n, Dim) else n for n in (left, right))
    if back is None:
        back = reach // 2 if ahead is None else reach - ahead
    sizes = back, reach - back if ahead is None else ahead, reach
    if all(isinstance(n, int) for n in sizes) and (min(sizes) < 0 or sizes[0] + sizes[1] != reach):
        raise ArgumentError(f"window_left={left} and window_right={right} do not fit around a frame in {window_dim}.")
    return back


def cut_windows(
    source: Tensor, axis: Dim, out_dim: Dim, window_dim: Dim, stride: int, left: Size = 0, value: Scalar = 0
) -> Tensor:
    """Replace ``axis`` by ``out_dim`` and ``window_dim``. The first window starts ``left`` before the padded array."""
    layout, (raw,) = align(source, along=source.dims if out_dim.need_masking() else [axis])
    backend, place, sizes = source.backend, layout.axis_of(axis), (out_dim.width, window_dim.width)
    shape = backend.shape(raw)
    right = backend.larger_size((sizes[0] - 1) * stride + sizes[1] - left - shape[place], 0)
    if not isinstance(left + right, int) or left + right:
        raw = backend.pad(raw, place, left, right, value)
    # torch picks along an inner axis four times as fast with int64 indices.
    picks = cast(positions_like(out_dim, source) * stride + positions_like(window_dim, source), "int64")
    raw = backend.take(raw, backend.reshape(picks.storage, [math.prod(sizes)]), place)
    raw, layout = backend.reshape(raw, (*shape[:place], *sizes, *shape[place + 1 :])), layout.replace(axis, *picks.dims)
    return wrap(raw, layout.with_roles(None, layout.sparse_dim) if source.feature_dim == axis else layout)


@explained
def repeat(
    values: Tensor,
    *,
    in_spatial_dim: Dim,
    repeats: Tensor | int,
    out_spatial_dim: Dim | None = None,
    max_len_factor: int | None = None,
) -> tuple[Tensor, Dim]:
    """Each frame as often as ``repeats`` says, which may be 0, and the new dim. Its sizes are read back to the host.

    Where a sequence would grow to more than ``max_len_factor`` times its length, the repetitions after each frame's
    first shrink in proportion.
    """
    require_axes("the tensor", values, in_spatial_dim)
    repeats = convert_to_tensor(repeats, _backend=values.backend).to_device(values.device)
    require_integers("repeats", repeats)
    repeats = with_roles(repeats, None, None)
    repeats = cast(repeats if in_spatial_dim in repeats.dims else expand_dims(repeats, [in_spatial_dim]), "int64")
    repeats = fill_padding(repeats, repeats.dims, 0)
    if (known := values_on_host(repeats)) is not None and (known < 0).any():
        raise ArgumentError(f"repeat cannot give a frame {known.min()} times.")
    if max_len_factor is not None:
        repeats = _limited(repeats, in_spatial_dim, sizes_like(in_spatial_dim, values) * max_len_factor)
    out_dim = result_dim(out_spatial_dim, dim_of_sizes(reduce_sum(repeats, axis=in_spatial_dim), "repeated"))
    # A position holds the frame whose index is the number of frames that have ended by then.
    ends = cumsum(repeats, spatial_dim=in_spatial_dim)
    picks = cumsum(count_positions(ends, True, in_spatial_dim, out_dim), spatial_dim=out_dim)
    return gather(values, indices=picks, axis=in_spatial_dim, clip_to_valid=True), out_dim


def _limited(repeats: Tensor, dim: Dim, limit: Tensor) -> Tensor:
    first = binary("minimum", repeats, 1)
    frames, total = reduce_sum(first, axis=dim), reduce_sum(repeats, axis=dim)
    room, wanted = binary("maximum", cast(limit, "int64") - frames, 0), binary("maximum", total - frames, 1)
    return where(total > limit, first + (repeats - first) * room // wanted, repeats)
