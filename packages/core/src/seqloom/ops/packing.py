"""Dropping the padding by hand: from storage only, or by giving the real frames a dim of their own."""

from collections.abc import Sequence

from seqloom.errors import ArgumentError, DimError
from seqloom.ops.creation import sequence_mask
from seqloom.ops.diagnosis import explained
from seqloom.ops.indexing import masked_scatter, masked_select
from seqloom.ops.support import dim_of_width, fit_width, result_dim
from seqloom.tensor import Dim, Layout, Packing, Tensor, arrange, as_dims, packed, unpacked, wrap
from seqloom.tensor.axes import calling_op, missing_dim
from seqloom.tensor.storage import packing_for


@explained
def is_packed(source: Tensor) -> bool:
    """Whether only the real frames of ``source`` are stored. This changes no value."""
    return source.layout.packing is not None


@explained
def pack(
    source: Tensor,
    *,
    dims: Sequence[Dim] | None = None,
    out_dim: Dim | None = None,
    gap: int = 0,
    align: int = 1,
    total_bound: int | None = None,
) -> Tensor:
    """The same dims and values, stored without padding. Position-wise results stay packed.

    That takes exactly one dim with a size per sequence; other tensors stay as they are. ``out_dim`` gets the number of
    frames. ``dims``, ``gap``, ``align`` and ``total_bound`` ask for a shape of the buffer, which changes no value and
    is core's to choose: the frames always follow each other directly.
    """
    for dim in as_dims(dims or ()):
        if dim not in source.dims:
            raise missing_dim(dim, source.dims)
    result = packed(source)
    if out_dim is not None:
        packed_flat_content(result, out_dim=out_dim)
    return result


def packed_regap(
    source: Tensor,
    gap: int,
    *,
    align: int | None = None,
    layout_lens: Tensor | None = None,
    total_bound: int | None = None,
    content_bound: int | None = None,
) -> Tensor:
    """``source`` itself. The arguments ask for another shape of the buffer, which core chooses: see ``pack``."""
    return source


@explained
def unpack(source: Tensor) -> Tensor:
    """A packed tensor in padded storage, with zeros in the padding. Others stay as they are."""
    return unpacked(source)


@explained
def packed_flat_content(source: Tensor, *, out_dim: Dim | None = None) -> tuple[Tensor, Dim]:
    """The real frames of all sequences in a row, as the first axis, and its dim."""
    source = packed(source)
    packing = source.layout.packing
    if packing is None:
        raise DimError(f"{calling_op()} needs exactly one dim with a size per sequence, but got {source}.")
    layout, backend = source.layout, source.backend
    out_dim = result_dim(out_dim, dim_of_width(packing.real_rows, backend, "packed"))
    dims = (out_dim, *source.remaining_dims(packing._parts()))
    feature_dim = out_dim if layout.feature_dim in packing._parts() else layout.feature_dim
    raw = fit_width(backend, source.storage, 0, out_dim.width)
    return wrap(raw, Layout(dims, (out_dim, *layout.axes[1:]), feature_dim, layout.sparse_dim)), out_dim


@explained
def pack_import(
    inner_flat: Tensor, *, batch_dim: Dim, spatial_dim: Dim, packed_dim: Dim, feature_dim: Dim | None = None
) -> Tensor:
    """The inverse of ``packed_flat_content``: a packed tensor with ``[batch_dim, spatial_dim, the rest]``."""
    packing = Packing.of(spatial_dim)
    if packing is None or packing.batch != batch_dim:
        raise DimError(f"pack_import needs a spatial_dim with a size for each entry of {batch_dim}, not {spatial_dim}.")
    frames, width = packing.width, packed_dim.width
    if isinstance(frames, int) and isinstance(width, int) and width < frames:
        raise DimError(f"pack_import got {width} frames, but the sizes of {spatial_dim} add up to {frames}.")
    rest = inner_flat.remaining_dims(packed_dim)
    raw = fit_width(inner_flat.backend, arrange(inner_flat, (packed_dim, *rest)), 0, frames)
    feature_dim = feature_dim or (inner_flat.feature_dim if inner_flat.feature_dim in rest else None)
    return wrap(raw, Layout((batch_dim, spatial_dim, *rest), (packing, *rest), feature_dim, inner_flat.sparse_dim))


@explained
def pack_padded(
    source: Tensor, *, dims: Sequence[Dim], enforce_sorted: bool = False, out_dim: Dim | None = None
) -> tuple[Tensor, Dim]:
    """The real entries of ``dims`` in row-major order, and their new dim. No value is read back from the device."""
    if enforce_sorted:
        raise ArgumentError(
            "pack_padded keeps the sequences in their order. Remove enforce_sorted, and sort them first."
        )
    packing = packing_for(source)
    if packing is not None and as_dims(dims) == packing._parts():
        return packed_flat_content(source, out_dim=out_dim)
    return masked_select(source, mask=sequence_mask(dims, device="cpu", like=source), dims=dims, out_dim=out_dim)


@explained
def pad_packed(source: Tensor, *, in_dim: Dim, dims: Sequence[Dim]) -> Tensor:
    """The inverse of ``pack_padded``, with zeros in the padding."""
    return masked_scatter(source, mask=sequence_mask(dims, like=source), dims=dims, in_dim=in_dim)
