"""The LSTM over whole sequences."""

import math

from seqloom.backend import Array
from seqloom.ops.checks import require_axes
from seqloom.ops.support import broadcast, sizes_like
from seqloom.tensor import Dim, Layout, Tensor, arrange, cast, fill_padding, wrap
from seqloom.tensor.alignment import explain_failure, may_be_mistake


def lstm(
    source: Tensor,
    h: Tensor,
    c: Tensor,
    weights: tuple[Tensor, Tensor, Tensor | None],
    *,
    spatial_dim: Dim,
    in_dim: Dim,
    out_dim: Dim,
) -> tuple[Tensor, Tensor, Tensor]:
    """Map ``{..., spatial_dim, in_dim}`` to ``[spatial_dim, ..., out_dim]``, and give each sequence's last h and c.

    ``weights`` are those for the input, those for h, and the bias. The result is 0 in the padding.
    """
    require_axes("the input", source, spatial_dim, in_dim)
    require_axes("the state", h, out_dim)
    source = fill_padding(source, source.layout.ragged(), 0)
    others = source.remaining_dims([spatial_dim, in_dim]) + h.remaining_dims(out_dim) + c.remaining_dims(out_dim)
    batch, backend, dtype = tuple(dict.fromkeys(others)), source.backend, weights[0].dtype
    count = math.prod(dim.width for dim in batch)

    def rows(x: Tensor, before: tuple[Dim, ...], after: tuple[Dim, ...]) -> Array:
        axes = (*before, *batch, *after)
        raw = broadcast(backend, arrange(x, axes), axes, x.dims)
        shape = backend.shape(raw)
        return backend.reshape(raw, (*shape[: len(before)], count, *(dim.width for dim in after)))

    def named(raw: Array, *before: Dim) -> Tensor:
        shape = (*backend.shape(raw)[: len(before)], *(dim.width for dim in batch), out_dim.width)
        return wrap(backend.reshape(raw, shape), Layout.padded((*before, *batch, out_dim), out_dim))

    try:
        y, last_h, last_c = backend.lstm(
            rows(cast(source, dtype), (spatial_dim,), (in_dim,)),
            rows(sizes_like(spatial_dim, source), (), ()),
            rows(cast(h, dtype), (), (out_dim,)),
            rows(cast(c, dtype), (), (out_dim,)),
            *(None if weight is None else arrange(weight, weight.dims) for weight in weights),
        )
    except Exception as error:
        if may_be_mistake(error):
            explain_failure(source, h, c, weights[0])
        raise
    result = named(y, spatial_dim)
    result._zero_padded = result.layout.ragged() == [spatial_dim]
    return result, named(last_h), named(last_c)
