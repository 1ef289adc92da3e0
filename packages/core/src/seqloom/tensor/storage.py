"""Changing between padded and packed storage, and deciding when that pays."""

from seqloom.switches import get_switches
from seqloom.tensor.alignment import arrange
from seqloom.tensor.dim import Dim
from seqloom.tensor.packing import Packing
from seqloom.tensor.tensor import Tensor, wrap

# Attention may have to unpack and pack again, but then need not mask. The difference is worth this share of padding.
MIN_PADDING_SHARE = 0.02
# Packing takes a few calls into the framework, in whose time a CPU does about this many multiplications.
MIN_PRODUCTS_SAVED = 500_000


def packing_for(source: Tensor) -> Packing | None:
    """The packing in which ``source`` can be stored. There is none unless it has exactly one ragged dim."""
    ragged = source.layout.ragged()
    packing = Packing.of(ragged[0]) if len(ragged) == 1 else None
    return packing if packing is not None and packing.batch in source.dims else None


def packed(source: Tensor) -> Tensor:
    """``source`` in packed storage, or as it is if it cannot be packed."""
    packing = packing_for(source) if source.layout.packing is None else None
    if packing is None:
        return source
    axes: tuple[Dim, ...] = (packing, *(dim for dim in source.layout.axes if dim not in packing._parts()))
    return wrap(arrange(source, axes), source.layout.stored_as(axes))


def unpacked(source: Tensor) -> Tensor:
    """``source`` in padded storage. If it was packed, the padding is zero."""
    if source.layout.packing is None:
        return source
    layout = source.layout.unpacked()
    return wrap(arrange(source, layout.axes), layout, zero_padded=True)


def unpacked_for_good(source: Tensor) -> Tensor:
    """``unpacked``, for a tensor that will be needed so again, such as an encoder's keys in each step of a search."""
    if source.layout.packing is None or not source.backend.mutable_arrays:
        return unpacked(source)
    with source.backend.recording_gradients():
        padded = unpacked(source)
    source.storage, source.layout, source._zero_padded = padded.storage, padded.layout, True
    return source


def auto_packed(source: Tensor, products_per_frame: int) -> Tensor:
    """Pack the input of a position-wise layer, if the ``packing`` switch and the work that it saves say so."""
    if source.layout.packing is not None:
        return source
    for dim in source.layout.ragged():
        lengths = dim._lengths()
        if lengths is not None and lengths.padded and lengths.dims:
            break
    else:
        return source
    switches = get_switches()
    if switches.packing == "auto":
        if lengths.known:
            in_use = dim in lengths.packings and lengths.packings[dim].in_use
            if not in_use and lengths.padding * products_per_frame < MIN_PRODUCTS_SAVED:
                return source
            if lengths.padding < MIN_PADDING_SHARE * (lengths.padding + lengths.total):
                return source
        if not source.backend.packing_pays(source.storage):
            return source
    if not switches.packing or switches.padding_leaks:
        return source
    source = packed(source)
    if source.layout.packing is not None:
        source.layout.packing.in_use = True
    return source
