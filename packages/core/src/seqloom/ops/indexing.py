"""Picking entries by index, by mask or by value."""

import math
from collections.abc import Sequence

from seqloom.backend.dtypes import lowest
from seqloom.errors import ArgumentError, DimError
from seqloom.ops.support import (
    broadcast,
    dim_of_sizes,
    dim_of_width,
    explain_labels,
    fit_width,
    require_integers,
    result_dim,
    sizes_like,
)
from seqloom.tensor import Dim, Layout, Tensor, align, arrange, as_dims, binary, cast, fill_padding, unpacked, wrap
from seqloom.tensor.alignment import explain_failure


def gather(source: Tensor, *, indices: Tensor | int, axis: Dim | None = None, clip_to_valid: bool = False) -> Tensor:
    """The entries of ``axis``, by default the indices' sparse dim, at ``indices``.

    Dims that both have are matched, and the indices' others take the place of ``axis``. An int just removes it, and a
    negative one counts from each sequence's end. ``clip_to_valid`` keeps indices within each sequence.
    """
    if axis is None and (not isinstance(indices, Tensor) or (axis := indices.sparse_dim) is None):
        raise DimError(f"gather needs an axis, because the indices {indices} have no sparse dim.")
    backend = source.backend
    if not isinstance(indices, Tensor):
        index = int(indices)
        indices = wrap(backend.full((), index, "int32", source.device), Layout.padded(()))
        if index < 0:
            indices, clip_to_valid = sizes_like(axis, source) + index, clip_to_valid or axis.is_dynamic()
    elif indices.dtype not in ("int32", "int64"):
        require_integers("indices", indices)
        indices = cast(indices, "int32")
    if clip_to_valid:
        indices = indices.to_device(source.device)
        indices = binary("maximum", binary("minimum", indices, sizes_like(axis, source) - 1), 0)
        source = fill_padding(source, [axis], 0) if not axis.current_lengths().shortest else source
    added: tuple[Dim, ...] = ()
    for dim in indices.layout.dims:
        if dim.need_masking():
            indices = fill_padding(indices, [dim], 0)
    for dim in indices.layout.dims:
        if dim == axis or dim not in source.layout.dims:
            added += (dim,)
            source = unpacked(source) if dim.need_masking() else source
    layout, (raw,) = align(source, along=(axis,))
    place, shape, result = layout.axis_of(axis), backend.shape(raw), layout.replace(axis, *added)
    if type(shape[place]) is not int or shape[place] == 0:
        raw = backend.pad(raw, place, 0, 1)  # Where all sequences are empty, padded indices still point at 0.
    matched = len(added) < len(indices.layout.dims)
    picks = arrange(indices, (result.axes if added else layout.axes) if matched else added)
    picks, sizes = backend.to_device(picks, backend.device(raw)), backend.shape(picks)
    widths = sizes[place : place + len(added)] if matched else sizes
    try:
        if not matched:
            raw = backend.take(raw, backend.reshape(picks, [math.prod(widths)]), place)
        elif len(added) < 2:
            raw = backend.take_along(raw, picks, place)
        else:
            flat = (*sizes[:place], math.prod(widths), *sizes[place + len(added) :])
            raw = backend.take_along(raw, backend.reshape(picks, flat), place)
    except Exception:
        explain_failure(source, indices)
        explain_labels(indices, axis)
        raise
    if len(added) != 1:
        raw = backend.reshape(raw, (*shape[:place], *widths, *shape[place + 1 :]))
    if layout.feature_dim == axis:
        result = result.with_roles(indices.feature_dim, result.sparse_dim)
    return wrap(raw, result)


def masked_select(
    tensor: Tensor, *, mask: Tensor, dims: Sequence[Dim], out_dim: Dim | None = None
) -> tuple[Tensor, Dim]:
    """The real entries of ``dims`` at which ``mask`` is true, in row-major order, and their new dim.

    The result has ``[the mask's other dims, the new dim, the rest]``. The counts are read back to the host.
    """
    dims, backend = as_dims(dims), tensor.backend
    mask = cast(mask.to_device(tensor.device), "bool")
    for dim in (*dims, *mask.dims):
        if dim.need_masking():
            mask = mask & dim.get_mask(like=mask)
    outer = tuple(dim for dim in mask.dims if dim not in dims)
    rest = tuple(dim for dim in tensor.dims if dim not in outer and dim not in dims)
    chosen = broadcast(backend, arrange(mask, (*outer, *dims)), (*outer, *dims), mask.dims)
    raw = broadcast(backend, arrange(tensor, (*outer, *dims, *rest)), (*outer, *dims, *rest), tensor.dims)
    shape, place = backend.shape(raw), len(outer)
    flat = (*shape[:place], math.prod(shape[place : place + len(dims)]))
    chosen, raw = backend.reshape(chosen, flat), backend.reshape(raw, (*flat, *shape[place + len(dims) :]))
    if outer:
        counts = wrap(backend.reduce("sum", backend.cast(chosen, "int32"), [place]), Layout.padded(outer))
        selected = dim_of_sizes(counts, "selected")
        chosen_first = backend.argsort(backend.cast(backend.unary("logical_not", chosen), "int32"))
        picks = backend.slice(chosen_first, place, 0, selected.width)
        raw = backend.take_along(raw, backend.expand_axes(picks, range(place + 1, place + 1 + len(rest))), place)
    else:
        picks = backend.nonzero(chosen)
        raw, selected = backend.take(raw, picks, 0), dim_of_width(backend.shape(picks)[0], backend, "selected")
    out_dim = result_dim(out_dim, selected)
    feature_dim = out_dim if tensor.feature_dim in dims else tensor.feature_dim
    layout = Layout.padded((*outer, out_dim, *rest), feature_dim, tensor.sparse_dim)
    return wrap(raw if out_dim is selected else fit_width(backend, raw, place, out_dim.width), layout), out_dim


def top_k(
    source: Tensor,
    *,
    axis: Dim | Sequence[Dim],
    k: int | Tensor | None = None,
    k_dim: Dim | None = None,
    sorted: bool = True,
) -> tuple[Tensor, Tensor | list[Tensor], Dim]:
    """The ``k`` largest entries of ``axis``, largest first: their values, their indices and ``k_dim``, which is last.

    Several axes are searched jointly, and give a list of indices. Padding comes after every real entry. The result is
    in order whatever ``sorted`` says.
    """
    dims, backend = as_dims(axis), source.backend
    if k is None and k_dim is None:
        raise ArgumentError("top_k needs k or k_dim.")
    if k is not None:
        k_dim = result_dim(k_dim, dim_of_sizes(k, "top-k") if isinstance(k, Tensor) else Dim(k, name="top-k"))
    assert k_dim is not None
    source = fill_padding(source, dims, lowest(source.dtype))
    layout = align(source, along=source.dims if k_dim.need_masking() else dims)[0].with_last(dims)
    raw = arrange(source, layout.axes)
    shape = backend.shape(raw)
    outer, widths = shape[: -len(dims)], shape[-len(dims) :]
    raw, entries = backend.reshape(raw, (*outer, math.prod(widths))), math.prod(widths)
    if all(dim.is_static() for dim in (*dims, k_dim)):
        if k_dim.width > entries:
            raise DimError(f"top_k cannot take {k_dim.width} of the {entries} entries of {', '.join(map(str, dims))}.")
    else:
        raw = backend.pad(raw, len(outer), 0, backend.larger_size(k_dim.width - entries, 0), lowest(source.dtype))
    values, flat = backend.top_k(raw, k_dim.width)
    kept = layout.without(dims)
    result = Layout((*kept.dims, k_dim), (*kept.axes, k_dim), kept.feature_dim, kept.sparse_dim)
    indices = []
    for dim, width in zip(dims[:0:-1], widths[:0:-1], strict=True):
        divisor = backend.full((), backend.larger_size(width, 1), "int64", source.device)
        indices.append(wrap(backend.binary("mod", flat, divisor), result.with_roles(None, dim)))
        flat = backend.binary("floordiv", flat, divisor)
    indices.append(wrap(flat, result.with_roles(None, dims[0])))
    return wrap(values, result), indices[0] if isinstance(axis, Dim) else indices[::-1], k_dim
