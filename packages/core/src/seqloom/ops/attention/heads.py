"""Between the features of a projection and those of attention heads."""

import math
from collections.abc import Sequence

from seqloom.tensor import Dim, Layout, Tensor, arrange, unpacked, wrap


def split_heads(fused: Tensor, total: Dim, heads: Dim, parts: Sequence[Dim]) -> list[Tensor]:
    """Read ``total`` as ``[heads, (the parts, one after the other)]``. Each result has ``heads, its part`` there."""
    layout, backend = fused.layout.with_last((total,)), fused.backend
    raw, widths = arrange(fused, layout.axes), [dim.width for dim in parts]
    raw = backend.reshape(raw, (*backend.shape(raw)[:-1], heads.width, sum(widths)))
    pieces = backend.split(raw, widths, len(layout.axes)) if len(parts) > 1 else [raw]
    layouts = {dim: layout.replace(total, heads, dim) for dim in {*parts}}
    return [wrap(piece, layouts[dim], fused._zero_padded) for piece, dim in zip(pieces, parts, strict=True)]


def stored_by_head(source: Tensor, last: tuple[Dim, ...]) -> Tensor:
    """Keys or values in an unpacked array of their own, whose ``last`` axes are innermost in memory."""
    backend = source.backend
    with backend.recording_gradients():  # The result may stand in for the source in a later step with gradients.
        source = unpacked(source)
        layout = source.layout.with_last(last)
        shape = backend.shape(raw := arrange(source, layout.axes))
        return wrap(backend.reshape(backend.reshape(raw, [math.prod(shape)]), shape), layout, source._zero_padded)


def merge_heads(source: Tensor, dims: tuple[Dim, ...], total: Dim) -> Tensor:
    """``merge_dims`` of heads and their features, into the feature dim ``total``."""
    layout, backend = source.layout, source.backend
    axes = tuple([dim for dim in layout.axes if dim not in dims])
    raw = arrange(source, axes + dims)
    raw = backend.reshape(raw, (*backend.shape(raw)[: len(axes)], total.width))
    merged = [dim for dim in layout.dims if dim not in dims]
    merged.insert(min(map(layout.dims.index, dims)), total)
    return wrap(raw, Layout(tuple(merged), (*axes, total), total))
