"""Making sequences longer or moving them along, each at its own end and without gaps."""

import functools
import operator
from collections.abc import Sequence

from seqloom.backend import Size
from seqloom.errors import ArgumentError, DimError
from seqloom.ops.checks import feature_dim_of, filler_for, one_of, require_at_least, require_axes
from seqloom.ops.diagnosis import explained
from seqloom.ops.indexing import gather
from seqloom.ops.reshaping import expand_dim
from seqloom.ops.slicing import slice
from seqloom.ops.support import (
    broadcast,
    dim_of_sizes,
    dim_of_width,
    fit_width,
    positions_like,
    result_dim,
    sizes_like,
    with_roles,
)
from seqloom.switches import get_switches
from seqloom.tensor import (
    Dim,
    Operand,
    Tensor,
    align,
    arrange,
    as_dims,
    binary,
    cast,
    fill_padding,
    unpacked,
    where,
    wrap,
)
from seqloom.tensor.alignment import joint_layout
from seqloom.tensor.axes import calling_op, show_dims
from seqloom.tensor.elementwise import common_dtype

Amount = int | Dim | Tensor

_ONE_STEP = Dim(1, name="step")


@explained
def concat(
    *sources: tuple[Tensor, Dim],
    allow_broadcast: bool = False,
    out_dim: Dim | None = None,
    handle_dynamic_dims: bool | None = None,
) -> tuple[Tensor, Dim]:
    """Join ``(tensor, dim)`` pairs sequence by sequence, along the sum of their dims, in the order of the first.

    Their other dims must agree unless ``allow_broadcast`` is set. ``handle_dynamic_dims=False`` joins padded arrays,
    whose padding then counts as real.
    """
    if not sources:
        raise ArgumentError(f"{calling_op()} needs at least one tensor.")
    dims = parts = [dim for _, dim in sources]
    if handle_dynamic_dims is False and any(dim.need_masking() for dim in dims[:-1]):
        parts = [dim_of_width(dim.width, x.backend, "padded") for x, dim in sources]
    out_dim = result_dim(out_dim, functools.reduce(operator.add, parts))
    ragged = out_dim.need_masking() or any(dim.is_dynamic() for dim in dims)
    tensors = [unpacked(x) if ragged else x for x, _ in sources]
    backend, dtype = tensors[0].backend, common_dtype(tensors)
    layouts = [x.layout.replace(dim, out_dim) for x, dim in zip(tensors, dims, strict=True)]
    layout = joint_layout(layouts)
    if not allow_broadcast and any(len(own.dims) != len(layout.dims) for own in layouts):
        raise DimError(
            f"{calling_op()} got tensors with dims {' and '.join(show_dims(x.dims) for x in tensors)}, which differ "
            "in more than the joined dim. Dims match by identity. To repeat them as needed, pass allow_broadcast=True."
        )
    feature_dim = None if layouts[0].feature_dim == out_dim else layouts[0].feature_dim
    place, layout = layout.axis_of(out_dim), layout.with_roles(feature_dim, layouts[0].sparse_dim)
    raws = []
    for x, own in zip(tensors, layouts, strict=True):
        raws.append(broadcast(backend, arrange(wrap(cast(x, dtype).storage, own), layout.axes), layout.axes, own.dims))
    raw = backend.concat(raws, place)
    gaps = [dim for dim in dims[:-1] if dim.need_masking() and dim._current_lengths().padded]
    if not gaps or handle_dynamic_dims is False:
        return wrap(fit_width(backend, raw, place, out_dim.width) if ragged else raw, layout), out_dim
    padded = dim_of_width(backend.shape(raw)[place], backend, "joined")
    widths = [(dim, backend.shape(part)[place]) for dim, part in zip(dims, raws, strict=True)]
    return _without_gaps(wrap(raw, layout.replace(out_dim, padded)), padded, widths, out_dim), out_dim


def _without_gaps(joined: Tensor, axis: Dim, parts: Sequence[tuple[Dim, Size]], out_dim: Dim) -> Tensor:
    """Drop the padding between the parts of ``axis``, each of which is given as its dim and its padded width."""
    backend, positions = joined.backend, positions_like(out_dim, joined)
    picks, end = positions, backend.full((), 0, "int32", joined.device)
    for dim, width in parts[:-1]:
        size = sizes_like(dim, joined)
        end = size + end
        gap = backend.full((), width, "int32", joined.device) - size
        picks = picks + where(positions >= end, gap, 0, broadcast=True)
    return gather(joined, indices=picks, axis=axis, clip_to_valid=True)


@explained
def concat_features(*sources: Tensor, allow_broadcast: bool = False) -> Tensor:
    """Join tensors along their feature dims, whose sum is the result's."""
    result, dim = concat(*((x, feature_dim_of(x)) for x in sources), allow_broadcast=allow_broadcast)
    return with_roles(result, dim, None)


@explained
def cum_concat_step(
    source: Tensor, *, prev_accum: Tensor, axis: Dim, out_spatial_dim: Dim | None = None
) -> tuple[Tensor, Dim]:
    """Append ``source`` as one frame at the end of each sequence of ``prev_accum``. The new dim is ``axis + 1``."""
    require_axes("prev_accum", prev_accum, axis)
    out_dim = result_dim(out_spatial_dim, axis + 1)
    layout = prev_accum.layout
    alike = source.dtype == prev_accum.dtype and {*source.dims, axis} == set(layout.dims) and axis not in source.dims
    if alike and out_dim.is_static() and not layout.ragged():  # A decoder's cache, once per layer and step.
        raw = source.backend.concat([prev_accum.storage, arrange(source, layout.axes)], layout.axis_of(axis))
        return wrap(raw, layout.replace(axis, out_dim)), out_dim
    frame = (expand_dim(source, _ONE_STEP), _ONE_STEP)
    result, _ = concat((prev_accum, axis), frame, allow_broadcast=True, out_dim=out_dim)
    return with_roles(result, prev_accum.feature_dim, result.sparse_dim), out_dim


@explained
def pad(
    source: Tensor,
    *,
    axes: Sequence[Dim],
    padding: Sequence[tuple[Amount, Amount]],
    out_dims: Sequence[Dim] | None = None,
    mode: str = "constant",
    value: Operand | None = None,
    handle_dynamic_dims: bool | None = None,
) -> tuple[Tensor, list[Dim]]:
    """Lengthen each sequence of ``axes`` by ``(left, right)``, which may be ints, dims or sizes per sequence.

    ``mode`` is "constant" (with ``value``, by default 0), "reflect", "replicate" or "circular".
    ``handle_dynamic_dims=False`` appends to the padded array, whose padding then counts as real.
    """
    one_of("mode", mode, ("constant", "reflect", "replicate", "circular"))
    axes, value = as_dims(axes), value if isinstance(value, Tensor) else filler_for(source, value)
    require_axes("the tensor", source, *axes)
    if len(padding) != len(axes) or (out_dims is not None and len(out_dims) != len(axes)):
        raise ArgumentError(f"pad needs one (left, right) pair and at most one out dim for each of {show_dims(axes)}.")
    each = get_switches().pad_each_sequence if handle_dynamic_dims is None else handle_dynamic_dims
    result_dims = []
    for i, (axis, amounts) in enumerate(zip(axes, padding, strict=True)):
        left, right = (dim_of_sizes(n, "padding") if isinstance(n, Tensor) else n for n in amounts)
        whole = not each and right != 0 and axis.need_masking()
        kept = dim_of_width(axis.width, source.backend, "padded") if whole else axis
        out_dim = result_dim(out_dims[i] if out_dims else None, left + kept + right)
        left = left.dimension if isinstance(left, Dim) and left.dimension is not None else left
        source = _pad_axis(source, axis, left, right, out_dim, mode, value, each)
        result_dims.append(out_dim)
    return source, result_dims


def _pad_axis(
    source: Tensor, axis: Dim, left: int | Dim, right: int | Dim, out_dim: Dim, mode: str, value: Operand, each: bool
) -> Tensor:
    backend = source.backend
    if mode == "constant" and isinstance(left, int) and left >= 0 and not isinstance(value, Tensor):
        source = fill_padding(source, [axis], value) if each and right != 0 else source
        layout, (raw,) = align(source, along=source.dims if out_dim.need_masking() else [axis])
        place = layout.axis_of(axis)
        raw = backend.pad(raw, place, left, backend.larger_size(out_dim.width - left - axis.width, 0), value)
        return wrap(fit_width(backend, raw, place, out_dim.width), layout.replace(axis, out_dim))
    if not each:
        layout, (raw,) = align(source, along=[axis])
        whole = dim_of_width(axis.width, backend, "padded")
        source, axis = wrap(raw, layout.replace(axis, whole)), whole
    length = sizes_like(axis, source)
    picks = positions_like(out_dim, source) - (left if isinstance(left, int) else sizes_like(left, source))
    if mode == "circular":
        picks = picks % binary("maximum", length, 1)
    elif mode == "reflect":
        period = binary("maximum", 2 * length - 2, 1)
        picks = binary("minimum", picks % period, -picks % period)
    result = gather(source, indices=picks, axis=axis, clip_to_valid=True)
    if mode == "constant":
        result = where((picks >= 0) & (picks < length), result, value, broadcast=True)
    feature_dim = out_dim if source.feature_dim == axis else source.feature_dim
    return with_roles(result, feature_dim, source.sparse_dim)


@explained
def shift_right(source: Tensor, *, axis: Dim, pad_value: Operand, amount: int | Dim = 1) -> Tensor:
    """Move each sequence towards its end. ``pad_value`` enters at the start, and the dim stays."""
    if not isinstance(amount, Dim):
        require_at_least("amount", amount, 0)
    longer, (dim,) = pad(source, axes=[axis], padding=[(amount, 0)], value=pad_value, handle_dynamic_dims=True)
    layout, (raw,) = align(longer, along=[dim])
    return wrap(source.backend.slice(raw, layout.axis_of(dim), 0, axis.width), layout.replace(dim, axis))


@explained
def shift_left(source: Tensor, *, axis: Dim, pad_value: Operand, amount: int | Dim = 1) -> Tensor:
    """Move each sequence towards its start. ``pad_value`` enters at its own end, and the dim stays."""
    if not isinstance(amount, Dim):
        require_at_least("amount", amount, 0)
    longer, (dim,) = pad(source, axes=[axis], padding=[(0, amount)], value=pad_value, handle_dynamic_dims=True)
    return slice(longer, axis=dim, start=amount.get_size_tensor() if isinstance(amount, Dim) else amount, size=axis)[0]


@explained
def reverse_sequence(tensor: Tensor, *, axis: Dim, handle_dynamic_dims: bool = True) -> Tensor:
    """Reverse each sequence. ``handle_dynamic_dims=False`` flips the padded array."""
    layout, (raw,) = align(tensor, along=[axis])
    backend = tensor.backend
    if handle_dynamic_dims and axis.need_masking():
        picks = sizes_like(axis, tensor) - 1 - positions_like(axis, tensor)
        return gather(wrap(raw, layout), indices=picks, axis=axis)
    picks = axis.width - 1 - backend.arange(axis.width, "int32", tensor.device)
    return wrap(backend.take(raw, picks, layout.axis_of(axis)), layout)
