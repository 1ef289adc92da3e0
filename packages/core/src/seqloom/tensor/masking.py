"""Keeping the padding out of results."""

from __future__ import annotations

import math
from collections.abc import Sequence

from seqloom.backend import Backend, Scalar, get_backend
from seqloom.tensor.alignment import arrange, no_values
from seqloom.tensor.dim import Dim
from seqloom.tensor.elementwise import binary, cast, where
from seqloom.tensor.layout import Layout
from seqloom.tensor.storage import unpacked
from seqloom.tensor.tensor import Tensor, wrap


def fill_padding(source: Tensor, dims: Sequence[Dim], value: Scalar | Tensor) -> Tensor:
    """Write ``value`` into the padding of ``dims``. If none of them is packed, the result keeps its packing.

    It selects and does not multiply, because padding may hold NaN. If ``source`` lacks a dim that the sizes run over,
    the result gains it. A number other than 0 must be of the kind of the dtype, as ``lowest(dtype)`` is. Unlike
    ``Tensor.copy_masked``, this may return ``source`` itself.
    """
    packing = source.layout.packing
    if packing is not None and packing.time in dims:
        source = unpacked(source)
    zero = not isinstance(value, Tensor) and value == 0
    if zero:
        if source._zero_padded:
            return source
        value = False  # It is the 0 that widens no dtype.
    result = source
    for dim in dims:
        lengths = dim._lengths()
        if lengths is None:
            if dim.need_masking():
                dim._current_lengths()  # Raises, because the sizes are missing.
            continue
        if not lengths.dims and not lengths.has_capacity:
            continue
        raw, layout = result.storage, result.layout
        if raw is None:
            raise no_values(source)
        backend, axes, plain = result.backend, layout.axes, not isinstance(value, Tensor)
        for size_dim in lengths.dims:
            plain = plain and size_dim in axes
        if not plain:
            lengths.at_width(backend.shape(raw)[layout.axis_of(dim)], dim)
            result = where(dim.get_mask(like=result), result, value, broadcast=True)
        elif (mask := lengths.mask_for(dim, axes, raw, backend)) is not None:
            result = wrap(backend.where(mask, raw, value), layout)
    if zero and result is not source:
        result._zero_padded = True
        for dim in result.layout.dims:
            if dim not in dims and dim.need_masking():
                result._zero_padded = False
    return result


def count_elements(
    dims: Sequence[Dim], *, backend: Backend | None = None, device: str | None = None, use_mask: bool = True
) -> int | Tensor:
    """The number of real positions in ``dims``: an int if all are static, and else an int32 tensor.

    It has the dims that their sizes run over, apart from ``dims`` themselves.
    """
    if all(dim.is_static() for dim in dims):
        return math.prod(dim.dimension or 0 if use_mask else dim.width for dim in dims)
    sizes = {dim: dim._current_lengths() for dim in dims if dim.is_dynamic() or dim.need_masking()}
    backend = backend or next((n.backend for dim, n in sizes.items() if dim.is_dynamic()), get_backend())
    ragged = {dim: n for dim, n in sizes.items() if n.dims and use_mask}
    summed = [dim for dim in dims if any(dim in n.dims for n in ragged.values())]
    count: Tensor | None = None
    for dim in dims:
        if dim in summed:
            continue
        if use_mask and dim in sizes:
            factor = wrap(sizes[dim].sizes(backend, device or "cpu"), Layout.padded(sizes[dim].dims))
        else:
            factor = wrap(backend.full((), dim.width, "int32", device or "cpu"), Layout.padded(()))
        count = factor if count is None else binary("mul", count, factor)
    assert count is not None  # Sizes cannot run over each other in a circle.
    if summed:
        count = fill_padding(count, [dim for dim in summed if dim in count.dims], 0)
        layout = Layout.padded(tuple(dict.fromkeys((*count.dims, *summed))))
        spread = backend.broadcast_to(arrange(count, layout.axes), layout.shape())
        count = cast(wrap(backend.reduce("sum", spread, layout.axes_of(summed)), layout.without(summed)), "int32")
    return count
