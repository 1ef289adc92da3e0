"""Taking consecutive parts of a dim, each from the sequence's own start and end."""

from collections.abc import Sequence

from seqloom.errors import ArgumentError, DimError
from seqloom.ops.arithmetic import clip_by_value
from seqloom.ops.checks import require_axes
from seqloom.ops.diagnosis import explained
from seqloom.ops.indexing import gather
from seqloom.ops.support import ZERO, dim_of_sizes, fit_width, positions_like, result_dim, sizes_like, with_roles
from seqloom.tensor import Dim, Tensor, align, as_dims, binary, fill_padding, where, wrap
from seqloom.tensor.axes import calling_op, show_dims


@explained
def slice(
    source: Tensor,
    *,
    axis: Dim,
    start: int | Tensor | None = None,
    end: int | Tensor | None = None,
    step: int | None = None,
    size: int | Tensor | Dim | None = None,
    out_dim: Dim | None = None,
) -> tuple[Tensor, Dim]:
    """``sequence[start:end:step]`` for each sequence, and the new dim. ``size`` may be given in place of ``end``.

    A ``size``, or an int ``end`` from 0 up, sets the new dim whatever the lengths are. What then lies beyond a
    sequence is 0.
    """
    require_axes("the tensor", source, axis)
    step = 1 if step is None else step
    if step == 0 or (end is not None and size is not None):
        raise ArgumentError("slice takes either end or size, and a step other than 0.")
    if axis.is_static() and step > 0 and size is None and not isinstance(start, Tensor) and not isinstance(end, Tensor):
        start = range(axis.dimension or 0)[start:].start
        end = end if end is None or end < 0 else min(end, axis.dimension or 0)
    start = 0 if start is None and step > 0 else start
    if isinstance(start, int) and start >= 0 and step > 0 and not isinstance(end, Tensor):
        return _slice_alike(source, axis, start, end, step, size, out_dim)
    # The new sizes are computed on the host, unless the positions are on a device.
    device = next((x.device for x in (start, end) if isinstance(x, Tensor) and x.device != "cpu"), "cpu")
    length, before_start = sizes_like(axis, source, device), -1 if step < 0 else 0

    def resolved(position: int | Tensor | None, default: int | Tensor) -> Tensor:
        if position is None:
            return length * 0 + default
        value = length * 0 + (position.to_device(device) if isinstance(position, Tensor) else position)
        value = where(value < 0, value + length, value)
        return value if size is not None else clip_by_value(value, before_start, length + before_start)

    first = resolved(start, length - 1)
    if size is None:
        count = -((first - resolved(end, length if step > 0 else -1)) // step)
        size = binary("maximum", count, 0)
    out_dim = result_dim(out_dim, _as_dim(size))
    positions = first.to_device(source.device) + positions_like(out_dim, source) * step
    result = gather(source, indices=positions, axis=axis, clip_to_valid=True)
    inside = where((positions >= 0) & (positions < sizes_like(axis, source)), result, ZERO)
    return with_roles(inside, result.feature_dim, result.sparse_dim), out_dim


def _as_dim(size: int | Tensor | Dim) -> Dim:
    if isinstance(size, Dim):
        return size
    return dim_of_sizes(size, "slice") if isinstance(size, Tensor) else Dim(size, name="slice")


def _slice_alike(
    source: Tensor,
    axis: Dim,
    start: int,
    end: int | None,
    step: int,
    size: int | Tensor | Dim | None,
    given: Dim | None,
) -> tuple[Tensor, Dim]:
    """All sequences start at the same position, so this is a slice of the padded array."""
    if size is None and (end is None or end < 0):
        out_dim = result_dim(given, (axis.sub_left(start) + (end or 0)).ceildiv_right(step))
    else:
        out_dim = result_dim(given, _as_dim(len(range(start, end or 0, step)) if size is None else size))
        source = fill_padding(source, [axis], ZERO)
    layout, (raw,) = align(source, along=source.dims if out_dim.need_masking() else [axis])
    backend, place = source.backend, layout.axis_of(axis)
    raw = backend.slice(raw, place, start, start + out_dim.width * step, step)
    return wrap(fit_width(backend, raw, place, out_dim.width), layout.replace(axis, out_dim)), out_dim


@explained
def replace_dim_v2(
    source: Tensor, *, in_dim: Dim, out_dim: Dim, allow_expand: bool = True, allow_shrink: bool = True
) -> Tensor:
    """Give an axis another dim, and cut each sequence or fill it up with zeros to fit."""
    out_dim = result_dim(out_dim, in_dim) if out_dim.is_dynamic() else out_dim
    old, new = in_dim.width, out_dim.width
    if isinstance(old, int) and isinstance(new, int) and old != new:
        option, allowed = ("allow_expand", allow_expand) if new > old else ("allow_shrink", allow_shrink)
        if not allowed:
            raise DimError(f"replace_dim_v2 cannot make {in_dim} {new} wide from {old}, because {option} is false.")
    return slice(source, axis=in_dim, size=out_dim)[0]


@explained
def split(source: Tensor, *, axis: Dim, out_dims: Sequence[Dim]) -> tuple[Tensor, ...]:
    """Cut each sequence of ``axis`` into consecutive parts: the inverse of ``concat``."""
    out_dims = as_dims(out_dims)
    if axis.is_dynamic() or any(dim.is_dynamic() for dim in out_dims):
        parts: list[Tensor] = []
        start: int | Tensor = 0
        for dim in out_dims:
            parts.append(slice(source, axis=axis, start=start, size=dim)[0])
            start = start + (sizes_like(dim, source, "cpu") if dim.dimension is None else dim.dimension)
        return tuple(parts)
    widths = [dim.width for dim in out_dims]
    if sum(widths) != axis.width:
        raise DimError(f"{calling_op()} cannot cut {axis} into {show_dims(out_dims)}, whose sizes have another sum.")
    layout, (raw,) = align(source, along=[axis])
    pieces = zip(source.backend.split(raw, widths, layout.axis_of(axis)), out_dims, strict=True)
    return tuple([wrap(piece, layout.replace(axis, dim), zero_padded=source._zero_padded) for piece, dim in pieces])
