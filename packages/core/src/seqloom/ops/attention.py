"""Dot-product attention."""

import math
from collections.abc import Sequence
from typing import Any

from seqloom.backend import Array, Backend
from seqloom.ops.matmul import matmul
from seqloom.ops.packed_attention import DistanceBias, attend_packed
from seqloom.ops.random import dropout
from seqloom.ops.reduce import softmax
from seqloom.ops.reshaping import replace_dim
from seqloom.ops.support import broadcast, positions_like, sizes_like
from seqloom.run_ctx import get_run_ctx
from seqloom.switches import get_switches
from seqloom.tensor import Dim, Layout, Tensor, arrange, binary, cast, fill_padding, unpacked, where, wrap
from seqloom.tensor.alignment import explain_failure
from seqloom.tensor.axes import missing_dim
from seqloom.tensor.elementwise import common_dtype
from seqloom.tensor.storage import unpacked_for_good


def dot_attention(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    *,
    key_dim: Dim,
    axis: Dim,
    att_dropout: float = 0.0,
    att_dropout_broadcast: bool | None = None,
    causal_query_spatial_dim: Dim | None = None,
    scale: float | None = None,
    bias: Tensor | DistanceBias | None = None,
) -> Tensor:
    """``softmax(scale * query . keys + bias)`` over the real part of ``axis``, times the values.

    The result has ``[shared dims, the query's others, the values' others]``, and is 0 where there are no keys.
    ``scale`` defaults to ``1 / sqrt(key_dim)``. With ``causal_query_spatial_dim``, the queries along that dim are the
    last positions of ``axis``, and see no later key. ``att_dropout_broadcast`` shares one mask over all queries.
    """
    for holder, tensor, needed in (
        ("query", query, [key_dim]),
        ("keys", keys, [key_dim, axis]),
        ("values", values, [axis]),
    ):
        for dim in needed:
            if dim not in tensor.dims:
                raise missing_dim(dim, tensor.dims, f"the tensor of the {holder}")
    if axis in query.dims:
        twin = axis.twin()
        keys, values = (replace_dim(x, in_dim=axis, out_dim=twin)[0] for x in (keys, values))
        axis = twin
    scale = key_dim.width**-0.5 if scale is None else scale
    rate = att_dropout if att_dropout and get_run_ctx().is_train_flag_enabled(func=dropout) else 0.0
    causal = causal_query_spatial_dim
    shared_mask = get_switches().att_dropout_broadcast if att_dropout_broadcast is None else att_dropout_broadcast

    fused = not rate or not (shared_mask or rate == 1)
    if fused and query.layout.packing is not None and not isinstance(bias, Tensor):
        options: dict[str, Any] = {"scale": scale, "dropout": rate, "causal": causal, "bias": bias}
        if (result := attend_packed(query, keys, values, key_dim=key_dim, axis=axis, **options)) is not None:
            return result

    bias = bias.for_keys(axis) if isinstance(bias, DistanceBias) else bias
    query = unpacked(query)
    keys, values = (fill_padding(unpacked_for_good(x), [axis], 0) for x in (keys, values))
    query_dims = [dim for dim in query.dims if dim != key_dim]
    shared = [dim for dim in query_dims if dim in keys.dims or dim in values.dims]
    result_dims = tuple(
        dict.fromkeys([*shared, *query_dims, *keys.remaining_dims([key_dim, axis]), *values.remaining_dims(axis)])
    )
    if not fused:
        scores = matmul(query * scale, keys, reduce=key_dim)
        scores = scores if bias is None else scores + bias
        scores = (
            scores if causal is None else where(_causal_mask(causal, axis, scores), scores, -math.inf, broadcast=True)
        )
        weights = dropout(softmax(scores, axis=axis), rate, axis=axis)
        return matmul(weights, values, reduce=axis).copy_transpose(result_dims)

    # Query dims that the keys lack, such as a beam, fold into the rows, so that the keys are never repeated.
    batch = tuple(dim for dim in keys.layout.axes if dim not in (key_dim, axis))
    batch += tuple(dim for dim in shared if dim not in batch)
    rows = tuple(dim for dim in query.layout.axes if dim != key_dim and dim not in batch)
    batch += tuple(dim for dim in axis.size_dims if dim not in batch and dim not in rows)
    columns = tuple(dim for dim in values.layout.axes if dim != axis and dim not in batch)
    result_dims += tuple(dim for dim in batch if dim not in result_dims)
    backend, dtype = query.backend, common_dtype([query, keys, values])

    def matrices(x: Tensor, outer: tuple[Dim, ...], inner: tuple[Dim, ...]) -> Array:
        axes = (*batch, *outer, *inner)
        return _fold(backend, broadcast(backend, arrange(cast(x, dtype), axes), axes, x.dims), len(batch), len(outer))

    def per_score(x: Tensor) -> Array:
        axes = (*batch, *rows, axis)
        raw = arrange(x, axes)
        if any(dim in x.dims for dim in rows):
            raw = broadcast(backend, raw, axes, (*x.dims, *batch))
        return _fold(backend, raw, len(batch), len(rows))

    plainly_causal = causal is not None and rows == (causal,) and axis == causal.twin()
    mask = None if plainly_causal else _visible_keys(axis, causal, query)
    try:
        raw = backend.attention(
            matrices(query, rows, (key_dim,)),
            matrices(keys, (axis,), (key_dim,)),
            matrices(values, (axis,), columns),
            scale=scale,
            mask=None if mask is None else per_score(mask),
            bias=None if bias is None else per_score(bias),
            causal=plainly_causal,
            dropout=rate,
        )
    except Exception:
        explain_failure(query, keys, values)
        raise
    layout = Layout(result_dims, (*batch, *rows, *columns), values.feature_dim if values.feature_dim != axis else None)
    return wrap(raw if len(rows) == len(columns) == 1 else backend.reshape(raw, layout.shape()), layout)


def _fold(backend: Backend, raw: Array, kept: int, outer: int) -> Array:
    """Turn ``[kept axes, outer axes, the rest]`` into ``[kept axes, one axis, one axis]``."""
    shape: Sequence[int] = backend.shape(raw)
    if outer == 1 and len(shape) == kept + 2:
        return raw
    return backend.reshape(
        raw, (*shape[:kept], math.prod(shape[kept : kept + outer]), math.prod(shape[kept + outer :]))
    )


def _visible_keys(axis: Dim, causal: Dim | None, like: Tensor) -> Tensor | None:
    """The first key is always visible. In an empty sequence it is padding with the value 0, which gives 0."""
    if causal is not None:
        return _causal_mask(causal, axis, like)
    if not axis.need_masking() or not (lengths := axis.current_lengths()).padded:
        return None
    dims = (*lengths.dims, axis)
    return wrap(lengths.mask(axis, dims, like.backend, like.device, at_least=1), Layout.padded(dims))


def _causal_mask(queries: Dim, axis: Dim, like: Tensor) -> Tensor:
    last = positions_like(queries, like) + (sizes_like(axis, like) - sizes_like(queries, like))
    return binary("maximum", last, 0) >= positions_like(axis, like)
