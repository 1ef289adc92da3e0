"""Merging, splitting, adding and renaming dims. Values keep their row-major order."""

import math
from collections.abc import Sequence

from seqloom.backend import Scalar, Size
from seqloom.errors import ArgumentError, DimError
from seqloom.ops.checks import filler_for
from seqloom.ops.diagnosis import explained
from seqloom.ops.support import ZERO, broadcast, dim_of_width, fit_width, result_dim
from seqloom.tensor import Dim, Layout, Packing, Tensor, align, arrange, as_dims, cast, fill_padding, wrap
from seqloom.tensor.alignment import joint_layout
from seqloom.tensor.axes import calling_op, show_dims
from seqloom.tensor.elementwise import common_dtype


def merge_dims(source: Tensor, *, dims: Sequence[Dim], out_dim: Dim | None = None) -> tuple[Tensor, Dim]:
    """Merge ``dims``, the first outermost, into their product, which takes the first of their places.

    Padding anywhere but in the outermost dim cannot stay at the end. It is set to 0 and becomes part of the result.
    """
    dims = as_dims(dims)
    if dims and out_dim is None and _ends_with(source, dims):
        merged = Dim._product(dims)
        if (size := merged.dimension) and not merged.need_masking():
            return _with_last_axes(source, len(dims), (merged,), (size,)), merged
    return _merged(source, dims, out_dim)


@explained
def _merged(source: Tensor, dims: tuple[Dim, ...], out_dim: Dim | None) -> tuple[Tensor, Dim]:
    if not dims:
        out_dim = result_dim(out_dim, Dim(1, name="merged"))
        return expand_dim(source, out_dim), out_dim
    merged = Dim._product(dims)
    if merged.need_masking() and (any(d.need_masking() for d in dims[1:]) or set(dims) & set(dims[0].size_dims)):
        source = fill_padding(source, dims, ZERO)
        merged = dim_of_width(math.prod(dim.width for dim in dims), source.backend, "merged")
    out_dim, backend, count = result_dim(out_dim, merged), source.backend, len(dims)
    layout, (raw,) = align(source, along=dims)
    axes, end = layout.axes, layout.axis_of(dims[-1]) + 1
    if end < count or axes[end - count : end] != dims:
        # In storage they gather at the innermost one, which often needs no copy.
        places = layout.axes_of(dims)
        before = [axis for axis in range(end) if axis not in places]
        order = before + places + [axis for axis in range(end, len(axes)) if axis not in places]
        raw, axes, end = backend.transpose(raw, order), tuple(axes[axis] for axis in order), len(before) + count
    shape, start = backend.shape(raw), end - count
    raw = backend.reshape(raw, (*shape[:start], math.prod(shape[start:end]), *shape[end:]))
    if out_dim is not merged:
        raw = fit_width(backend, raw, start, out_dim.width)
    out_dims = out_axes = (*axes[:start], out_dim, *axes[end:])
    if layout.dims != axes:
        first = min(map(layout.dims.index, dims))
        out_dims = (*layout.dims[:first], out_dim, *[dim for dim in layout.dims[first:] if dim not in dims])
    feature_dim = out_dim if layout.feature_dim in dims else layout.feature_dim
    return wrap(raw, Layout(out_dims, out_axes, feature_dim, layout.sparse_dim)), out_dim


def _ends_with(source: Tensor, dims: tuple[Dim, ...]) -> bool:
    """Whether ``dims`` come last in a tensor that has values, and are also stored last."""
    if not isinstance(source, Tensor) or source.storage is None:
        return False
    return source.layout.axes[-len(dims) :] == dims == source.layout.dims[-len(dims) :]


def _with_last_axes(source: Tensor, count: int, dims: tuple[Dim, ...], sizes: tuple[Size, ...]) -> Tensor:
    """Reshape the last dims. Attention heads are split and merged like this, in half the time of the general way."""
    layout, backend = source.layout, source.backend
    raw = backend.reshape(source.storage, backend.shape(source.storage)[:-count] + sizes)
    feature_dim = layout.feature_dim
    if feature_dim is not None and feature_dim not in layout.dims[:-count]:
        feature_dim = dims[-1]
    layout = Layout(layout.dims[:-count] + dims, layout.axes[:-count] + dims, feature_dim, layout.sparse_dim)
    return wrap(raw, layout, source._zero_padded)


def split_dims(
    source: Tensor,
    *,
    axis: Dim,
    dims: Sequence[Dim],
    pad_to_multiples: bool | None = None,
    pad_value: Scalar | None = None,
) -> Tensor:
    """Split ``axis`` into ``dims``, the first outermost. One of them may be a ``Dim(None)``, which gets its sizes.

    Unless ``pad_to_multiples`` is false, a dynamic axis is filled up with ``pad_value`` (0) where the dims hold more,
    and cut off where dynamic ones hold less.
    """
    dims = as_dims(dims)
    sizes: tuple[Size, ...] = ()
    for dim in dims:
        sizes += (dim.dimension,)
    static = dims and None not in sizes and _ends_with(source, (axis,))
    if static and math.prod(sizes) == axis.dimension and source.layout.dims.count(axis) == 1:
        return _with_last_axes(source, 1, dims, sizes)
    return _split(source, axis, dims, pad_to_multiples, pad_value)


@explained
def _split(
    source: Tensor, axis: Dim, dims: tuple[Dim, ...], pad_to_multiples: bool | None, pad_value: Scalar | None
) -> Tensor:
    layout, (raw,) = align(source, along=(axis,))
    backend, place = source.backend, layout.axis_of(axis)
    static = axis.is_static() and all(dim.is_static() for dim in dims)
    for dim in dims:
        if dim.is_dynamic() and dim._lengths() is None:
            others = tuple(other for other in dims if other is not dim)
            result_dim(dim, axis.ceildiv_right(Dim._product(others)) if others else axis)
    sizes = tuple(dim.width for dim in dims)
    total, fills = math.prod(sizes), not static if pad_to_multiples is None else pad_to_multiples
    needed = axis._current_lengths().longest if fills else axis.width
    # Dynamic dims, such as axis // 2, may hold less on purpose.
    cuts = fills and any(dim.is_dynamic() for dim in dims)
    if (
        not cuts
        and isinstance(total, int)
        and isinstance(needed, int)
        and (total < needed if fills else total != needed)
    ):
        raise DimError(
            f"{calling_op()} cannot split {axis}, which has {needed} entries, into {show_dims(dims)}, which hold "
            f"{total}."
        )
    if fills:
        value = filler_for(source, pad_value)
        raw = fill_padding(wrap(raw, layout), [axis], value).storage
        raw = backend.pad(raw, place, 0, backend.larger_size(total - axis.width, 0), value)
        raw = backend.slice(raw, place, 0, total)
    shape = backend.shape(raw)
    raw = backend.reshape(raw, shape[:place] + sizes + shape[place + 1 :])
    return wrap(raw, layout.replace(axis, *dims), source._zero_padded and static and not fills)


@explained
def reshape(source: Tensor, in_dims: Sequence[Dim], out_dims: Sequence[Dim]) -> Tensor:
    """Read the padded array's ``in_dims`` as ``out_dims``, both in row-major order, at the first of their places.

    Where the result can show the source's padding, that is 0.
    """
    in_dims, out_dims = as_dims(in_dims), as_dims(out_dims)
    source = fill_padding(source, in_dims, ZERO)
    layout, backend = source.layout.unpacked().with_last(in_dims), source.backend
    raw, kept = arrange(source, layout.axes), layout.without(in_dims)
    shape, widths = backend.shape(raw), [dim.width for dim in out_dims]
    have, need = math.prod(shape[len(kept.axes) :]), math.prod(widths)
    if isinstance(have, int) and isinstance(need, int) and have != need:
        raise DimError(f"reshape cannot read the {have} entries of {show_dims(in_dims)} as {show_dims(out_dims)}.")
    first = min(map(source.dims.index, in_dims), default=len(source.dims))
    dims = (*kept.dims[:first], *out_dims, *kept.dims[first:])
    result = Layout(dims, (*kept.axes, *out_dims), kept.feature_dim, kept.sparse_dim)
    return wrap(backend.reshape(raw, (*shape[: len(kept.axes)], *widths)), result)


@explained
def expand_dim(source: Tensor, dim: Dim) -> Tensor:
    """Repeat ``source`` along a new dim, which comes before the feature dim if there is one, and else last.

    A dynamic dim follows the last one that the source has, if any.
    """
    if dim in source.dims:
        raise DimError(f"expand_dim cannot add {dim} to {source}, which has it already.")
    layout, _ = align(source, along=source.dims if dim.need_masking() else ())

    def inserted(dims: tuple[Dim, ...]) -> tuple[Dim, ...]:
        place = len(dims) if layout.feature_dim is None else dims.index(layout.feature_dim)
        return (*dims[:place], dim, *dims[place:])

    dims = inserted(layout.dims)
    if dim.is_dynamic() and not dim.is_batch_dim() and (dynamic := source.get_dyn_size_tags()):
        dims = layout.replace(dynamic[-1], dynamic[-1], dim).dims
    result = Layout(dims, inserted(layout.axes), layout.feature_dim, layout.sparse_dim)
    return wrap(broadcast(source.backend, arrange(source, result.axes), result.axes, source.dims), result)


@explained
def expand_dims(source: Tensor, dims: Sequence[Dim]) -> Tensor:
    """``expand_dim`` for each of ``dims``."""
    for dim in as_dims(dims):
        source = expand_dim(source, dim)
    return source


@explained
def squeeze(source: Tensor, axis: Dim) -> Tensor:
    """Remove a dim of size 1."""
    layout, (raw,) = align(source, along=[axis])
    place, shape = layout.axis_of(axis), source.backend.shape(raw)
    if isinstance(shape[place], int) and shape[place] != 1:
        raise DimError(f"squeeze removes a dim of size 1, but {axis} is {shape[place]} wide.")
    return wrap(source.backend.reshape(raw, shape[:place] + shape[place + 1 :]), layout.replace(axis))


@explained
def stack(sources: Sequence[Tensor], *, out_dim: Dim | None = None) -> tuple[Tensor, Dim]:
    """Join tensors along a new first dim, which may be dynamic. They are broadcast to each other's dims."""
    if isinstance(sources, Tensor) or not sources:
        raise ArgumentError("stack needs a list of at least one tensor.")
    out_dim = result_dim(out_dim, Dim(len(sources), name="stack"))
    joint = joint_layout([x.layout for x in sources]).unpacked()
    backend, dtype = sources[0].backend, common_dtype(sources)
    raws = [broadcast(backend, arrange(cast(x, dtype), joint.axes), joint.axes, x.dims) for x in sources]
    raw = fit_width(backend, backend.concat([backend.expand_axes(raw, [0]) for raw in raws], 0), 0, out_dim.width)
    return wrap(raw, Layout((out_dim, *joint.dims), (out_dim, *joint.axes), None, joint.sparse_dim)), out_dim


@explained
def unstack(source: Tensor, *, axis: Dim) -> tuple[Tensor, ...]:
    """One tensor for each position in the padded width of ``axis``."""
    one = Dim(1, name="entry")
    layout, (raw,) = align(source, along=[axis])
    parts = source.backend.split(raw, [1] * int(axis.width), layout.axis_of(axis)) if axis.width else []
    return tuple(squeeze(wrap(part, layout.replace(axis, one)), one) for part in parts)


@explained
def replace_dim(source: Tensor, *, in_dim: Dim, out_dim: Dim | None = None) -> tuple[Tensor, Dim]:
    """Give an axis another dim of the same width. A missing or unknown ``out_dim`` takes over the sizes."""
    out_dim = in_dim.copy(same_as_self=False) if out_dim is None else result_dim(out_dim, in_dim)
    layout = source.layout
    if layout.packing is not None and out_dim == layout.packing.time.twin() and layout.packing is Packing.of(in_dim):
        dims = layout.unpacked().replace(in_dim, out_dim).dims
        axes = (Packing.of(out_dim) or out_dim, *layout.axes[1:])
        return wrap(source.storage, Layout(dims, axes, layout.feature_dim, layout.sparse_dim)), out_dim
    layout, (raw,) = align(source, along=[in_dim])
    if out_dim._lengths() is not in_dim._lengths() and out_dim != in_dim.twin():
        if isinstance(in_dim.width, int) and out_dim.is_static() and in_dim.width != out_dim.width:
            raise DimError(
                f"replace_dim only renames, but {in_dim} is {in_dim.width} wide and {out_dim} {out_dim.width}. "
                "sl.replace_dim_v2 cuts or pads."
            )
        raw = fit_width(source.backend, raw, layout.axis_of(in_dim), out_dim.width)
        return wrap(raw, layout.replace(in_dim, out_dim)), out_dim
    return wrap(raw, layout.replace(in_dim, out_dim), zero_padded=source._zero_padded), out_dim
