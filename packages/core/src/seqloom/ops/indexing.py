"""Picking entries by index or by mask."""

import math
import numbers
from collections.abc import Sequence

from seqloom.backend import Array
from seqloom.errors import DimError
from seqloom.ops.attention.key_value_cache import CachedTensor
from seqloom.ops.checks import explain_labels, require_axes, require_integers
from seqloom.ops.diagnosis import explained, wrong_type
from seqloom.ops.support import (
    ZERO,
    broadcast,
    dim_of_sizes,
    dim_of_width,
    fit_width,
    may_be_zero,
    result_dim,
    sizes_like,
)
from seqloom.tensor import (
    Dim,
    Layout,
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
from seqloom.tensor.alignment import explain_failure, may_be_mistake
from seqloom.tensor.axes import missing_dim


def gather(source: Tensor, *, indices: Tensor | int, axis: Dim | None = None, clip_to_valid: bool = False) -> Tensor:
    """The entries of ``axis``, by default the indices' sparse dim, at ``indices``.

    Dims that both have are matched, and the indices' others take the place of ``axis``. An int just removes it, and a
    negative one counts from each sequence's end, unless ``clip_to_valid`` moves all indices into the sequence.
    """
    if not isinstance(source, Tensor):
        raise wrong_type("source", source, Tensor)
    if axis is None and (not isinstance(indices, Tensor) or (axis := indices.sparse_dim) is None):
        raise DimError(f"gather needs an axis, because the indices {indices} have no sparse dim.")
    if axis not in source.layout.dims:
        raise missing_dim(axis, source.dims)
    if not isinstance(indices, Tensor):
        if not isinstance(indices, numbers.Integral):
            raise wrong_type("indices", indices, Tensor | int)
        index = int(indices)
        indices = wrap(source.backend.full((), index, "int32", source.device), Layout.padded(()))
        if index < 0 and not clip_to_valid:
            indices, clip_to_valid = sizes_like(axis, source) + index, axis.is_dynamic()
    elif indices.dtype not in ("int32", "int64"):
        require_integers("indices", indices)
        indices = cast(indices, "int32")
    if type(source) is CachedTensor and not clip_to_valid and (cached := source.gathered(indices, axis)) is not None:
        return cached
    if clip_to_valid:
        indices = indices.to_device(source.device)
        indices = binary("maximum", binary("minimum", indices, sizes_like(axis, source) - 1), 0)
        source = fill_padding(source, [axis], ZERO) if not axis._current_lengths().shortest else source
    if ragged := indices.layout.ragged():
        indices = fill_padding(indices, ragged, 0)
    try:
        picked = None if ragged else _one_of_each(source, indices, axis)
        return _picked(source, indices, axis) if picked is None else picked
    except Exception as error:
        if may_be_mistake(error):
            explain_failure(source, indices)
            explain_labels(indices, axis)
        raise


def _picked(source: Tensor, indices: Tensor, axis: Dim) -> Tensor:
    """``gather`` for any dims."""
    backend = source.backend
    added: tuple[Dim, ...] = ()
    for dim in indices.layout.dims:
        if dim == axis or dim not in source.layout.dims:
            added += (dim,)
            source = unpacked(source) if dim.need_masking() else source
    layout, (raw,) = align(source, along=(axis,))
    place, shape, result = layout.axis_of(axis), backend.shape(raw), layout.replace(axis, *added)
    if may_be_zero(shape[place]):
        raw = backend.pad(raw, place, 0, 1)  # Where all sequences are empty, padded indices still point at 0.
    matched = len(added) < len(indices.layout.dims)
    picks = arrange(indices, (result.axes if added else layout.axes) if matched else added)
    picks, sizes = backend.to_device(picks, backend.device(raw)), backend.shape(picks)
    widths = sizes[place : place + len(added)] if matched else sizes
    if not matched:
        raw = backend.take(raw, backend.reshape(picks, [math.prod(widths)]), place)
    elif len(added) < 2:
        raw = backend.take_along(raw, picks, place)
    else:
        flat = (*sizes[:place], math.prod(widths), *sizes[place + len(added) :])
        raw = backend.take_along(raw, backend.reshape(picks, flat), place)
    if len(added) != 1:
        raw = backend.reshape(raw, (*shape[:place], *widths, *shape[place + 1 :]))
    if layout.feature_dim == axis:
        result = result.with_roles(indices.feature_dim, result.sparse_dim)
    return wrap(raw, result)


def _one_of_each(source: Tensor, indices: Tensor, axis: Dim) -> Tensor | None:
    """``_picked`` for one index per sequence, if the two are stored so that nothing has to be arranged. Else None.

    On small tensors, as in each step of a search, matching the dims would take as long as the picking.
    """
    layout, raw, backend, place = source.layout, source.storage, source.backend, len(indices.layout.axes)
    if not place or layout.axes[: place + 1] != (*indices.layout.axes, axis):
        return None
    shape = backend.shape(raw)
    if type(shape[place]) is not int or not shape[place] or layout.axes.count(axis) > 1 or layout.feature_dim == axis:
        return None
    picks = backend.reshape(indices.storage, shape[:place] + (1,) * (len(shape) - place))
    raw = backend.take_along(raw, backend.to_device(picks, backend.device(raw)), place)
    return wrap(backend.reshape(raw, shape[:place] + shape[place + 1 :]), layout.replace(axis))


def _flat_mask(mask: Tensor, dims: tuple[Dim, ...]) -> tuple[tuple[Dim, ...], Array]:
    """A mask's other dims, and its array ``[those, all entries of dims]``, which is false in the padding."""
    mask, backend = cast(mask, "bool"), mask.backend
    for dim in dict.fromkeys((*dims, *mask.dims)):
        if dim.need_masking():
            mask = mask & dim.get_mask(like=mask)
    outer = tuple(dim for dim in mask.dims if dim not in dims)
    raw = broadcast(backend, arrange(mask, (*outer, *dims)), (*outer, *dims), mask.dims)
    shape = backend.shape(raw)
    return outer, backend.reshape(raw, (*shape[: len(outer)], math.prod(shape[len(outer) :])))


@explained
def masked_select(
    tensor: Tensor, *, mask: Tensor, dims: Sequence[Dim], out_dim: Dim | None = None
) -> tuple[Tensor, Dim]:
    """The real entries of ``dims`` at which ``mask`` is true, in row-major order, and their new dim.

    The result has ``[the mask's other dims, the new dim, the rest]``. The counts are read back to the host, unless the
    mask is there already.
    """
    dims, backend = as_dims(dims), tensor.backend
    require_axes("the tensor", tensor, *(dim for dim in dims if dim not in mask.dims))
    outer, chosen = _flat_mask(mask, dims)
    rest = tuple(dim for dim in tensor.dims if dim not in outer and dim not in dims)
    raw = broadcast(backend, arrange(tensor, (*outer, *dims, *rest)), (*outer, *dims, *rest), tensor.dims)
    place = len(outer)
    raw = backend.reshape(raw, (*backend.shape(chosen), *backend.shape(raw)[place + len(dims) :]))
    if outer:
        counts = wrap(backend.reduce("sum", backend.cast(chosen, "int32"), [place]), Layout.padded(outer))
        selected = dim_of_sizes(counts, "selected")
        chosen_first = backend.argsort(backend.cast(backend.unary("logical_not", chosen), "int32"))
        picks = backend.to_device(backend.slice(chosen_first, place, 0, selected.width), tensor.device)
        raw = backend.take_along(raw, backend.expand_axes(picks, range(place + 1, place + 1 + len(rest))), place)
    else:
        picks = backend.to_device(backend.nonzero(chosen), tensor.device)
        raw, selected = backend.take(raw, picks, 0), dim_of_width(backend.shape(picks)[0], backend, "selected")
    out_dim = result_dim(out_dim, selected)
    feature_dim = out_dim if tensor.feature_dim in dims else tensor.feature_dim
    layout = Layout.padded((*outer, out_dim, *rest), feature_dim, tensor.sparse_dim)
    return wrap(raw if out_dim is selected else fit_width(backend, raw, place, out_dim.width), layout), out_dim


@explained
def masked_scatter(
    source: Tensor, backup: Tensor | None = None, *, mask: Tensor, dims: Sequence[Dim], in_dim: Dim
) -> Tensor:
    """The inverse of ``masked_select``: the entries of ``in_dim`` where ``mask`` is true, and else ``backup`` or 0.

    The result has ``[the mask's other dims, dims, the rest]``.
    """
    dims, backend = as_dims(dims), source.backend
    outer, flat = _flat_mask(mask.to_device(source.device), dims)
    layout = Layout.padded((*outer, *dims))
    running = backend.cumsum(backend.cast(flat, "int32"), len(outer))
    chosen, counts = (wrap(backend.reshape(raw, layout.shape()), layout) for raw in (flat, running))
    picked = gather(source, indices=binary("maximum", counts - 1, 0), axis=in_dim)
    result = where(chosen, picked, ZERO if backup is None else backup, broadcast=True)
    return result.copy_transpose([*layout.dims, *result.remaining_dims(layout.dims)])
