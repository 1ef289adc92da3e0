"""Dot-product attention."""

import math
from typing import Any

from seqloom.backend import Array, Backend
from seqloom.ops.attention.key_value_cache import attend_cached
from seqloom.ops.attention.packed import DistanceBias, attend_packed
from seqloom.ops.checks import require_axes, require_floats, require_probability
from seqloom.ops.diagnosis import explained
from seqloom.ops.dropout import dropout
from seqloom.ops.matmul import matmul
from seqloom.ops.reduce import softmax
from seqloom.ops.reshaping import replace_dim
from seqloom.ops.support import broadcast, positions_like, sizes_like
from seqloom.run_ctx import get_run_ctx
from seqloom.switches import get_switches
from seqloom.tensor import Dim, Layout, Tensor, arrange, binary, cast, fill_padding, unpacked, where, wrap
from seqloom.tensor.alignment import explain_failure, may_be_mistake
from seqloom.tensor.elementwise import common_dtype
from seqloom.tensor.storage import unpacked_for_good


@explained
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
    require_axes("the tensor of the query", query, key_dim)
    require_axes("the tensor of the keys", keys, key_dim, axis)
    require_axes("the tensor of the values", values, axis)
    require_probability("att_dropout", att_dropout)
    if axis in query.layout.dims:
        twin = axis.twin()
        keys, values = (replace_dim(x, in_dim=axis, out_dim=twin)[0] for x in (keys, values))
        axis = twin
    scale = key_dim.width**-0.5 if scale is None else scale
    rate = att_dropout if att_dropout and get_run_ctx().is_train_flag_enabled(func=dropout) else 0.0
    causal = causal_query_spatial_dim
    plain = not rate and bias is None and causal is None
    if plain and (result := attend_cached(query, keys, values, key_dim, axis, scale)) is not None:
        return result

    if rate and att_dropout_broadcast is None:
        att_dropout_broadcast = get_switches().att_dropout_broadcast
    fused = not rate or not (att_dropout_broadcast or rate == 1)
    if fused and query.layout.packing is not None and not isinstance(bias, Tensor):
        options: dict[str, Any] = {"scale": scale, "dropout": rate, "causal": causal, "bias": bias}
        if (result := attend_packed(query, keys, values, key_dim=key_dim, axis=axis, **options)) is not None:
            return result

    bias = bias.for_keys(axis) if isinstance(bias, DistanceBias) else bias
    query, keys, values = unpacked(query), _cleaned(keys, axis), _cleaned(values, axis)
    if fused:
        try:
            return _attend_fused(query, keys, values, key_dim, axis, scale, bias, causal, rate)
        except Exception as error:
            if may_be_mistake(error):
                explain_failure(query, keys, values)
            require_floats("the query", query)
            raise
    scores = matmul(query * scale, keys, reduce=key_dim)
    scores = scores if bias is None else scores + bias
    scores = scores if causal is None else where(_causal_mask(causal, axis, scores), scores, -math.inf, broadcast=True)
    result = matmul(dropout(softmax(scores, axis=axis), rate, axis=axis), values, reduce=axis)
    return result.copy_transpose(_result_dims(query, keys, values, key_dim, axis))


def _cleaned(x: Tensor, axis: Dim) -> Tensor:
    return x if x._zero_padded and x.layout.packing is None else fill_padding(unpacked_for_good(x), (axis,), 0)


def _result_dims(query: Tensor, keys: Tensor, values: Tensor, key_dim: Dim, axis: Dim) -> tuple[Dim, ...]:
    of_query, of_keys, of_values = query.layout.dims, keys.layout.dims, values.layout.dims
    shared = [dim for dim in of_query if dim in of_keys or dim in of_values]
    of_scores = [dim for dim in (*shared, *of_query, *of_keys) if dim != key_dim]
    dims = dict.fromkeys((*of_scores, *of_values, *axis.size_dims))
    del dims[axis]
    return tuple(dims)


def _attend_fused(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    key_dim: Dim,
    axis: Dim,
    scale: float,
    bias: Tensor | None,
    causal: Dim | None,
    rate: float,
) -> Tensor:
    """Query dims that the keys lack, such as a beam, fold into the kernel's rows, so that keys are never repeated."""
    backend, of_values = query.backend, values.layout
    batch = tuple([dim for dim in dict.fromkeys(keys.layout.axes + axis.size_dims) if dim not in (key_dim, axis)])
    rows: tuple[Dim, ...] = ()
    for dim in query.layout.axes:
        if dim != key_dim and dim not in batch:
            batch, rows = ((*batch, dim), rows) if dim in of_values.dims else (batch, (*rows, dim))
    columns = tuple([dim for dim in of_values.axes if dim != axis and dim not in batch])
    if not query.storage.dtype == keys.storage.dtype == values.storage.dtype:
        dtype = common_dtype([query, keys, values])
        query, keys, values = cast(query, dtype), cast(keys, dtype), cast(values, dtype)
    plainly_causal = causal is not None and rows == (causal,) and axis == causal.twin()
    mask = None
    if causal is not None and not plainly_causal:
        mask = _per_score(_causal_mask(causal, axis, query), batch, rows, axis)
    elif causal is None and axis.need_masking() and (lengths := axis._current_lengths()).padded:
        # The first key is always visible. In an empty sequence it is padding with the value 0, which gives 0.
        mask = lengths.mask(axis, (*batch, key_dim, axis), backend, query.device, at_least=1)
    raw = backend.attention(
        _matrices(query, batch, rows, (key_dim,)),
        _matrices(keys, batch, (axis,), (key_dim,)),
        _matrices(values, batch, (axis,), columns),
        scale=scale,
        mask=mask,
        bias=None if bias is None else _per_score(bias, batch, rows, axis),
        causal=plainly_causal,
        dropout=rate,
    )
    feature_dim = of_values.feature_dim if of_values.feature_dim != axis else None
    layout = Layout(_result_dims(query, keys, values, key_dim, axis), batch + rows + columns, feature_dim)
    return wrap(raw if len(rows) == len(columns) == 1 else backend.reshape(raw, layout.shape()), layout)


def _matrices(x: Tensor, batch: tuple[Dim, ...], outer: tuple[Dim, ...], inner: tuple[Dim, ...]) -> Array:
    """``[*batch, all of outer, all of inner]``, repeated along the dims that ``x`` lacks."""
    axes = batch + outer + inner
    raw = arrange(x, axes)
    if len(x.layout.dims) < len(axes):
        raw = broadcast(x.backend, raw, axes, x.dims)
    return raw if len(outer) == len(inner) == 1 else _fold(x.backend, raw, len(batch), len(outer))


def _per_score(x: Tensor, batch: tuple[Dim, ...], rows: tuple[Dim, ...], axis: Dim) -> Array:
    """An array that broadcasts to ``[*batch, all of rows, axis]``."""
    axes = (*batch, *rows, axis)
    raw = arrange(x, axes)
    if any(dim in x.dims for dim in rows):
        raw = broadcast(x.backend, raw, axes, (*x.dims, *batch))
    return raw if len(rows) == 1 else _fold(x.backend, raw, len(batch), len(rows))


def _fold(backend: Backend, raw: Array, kept: int, outer: int) -> Array:
    """Turn ``[kept axes, outer axes, the rest]`` into ``[kept axes, one axis, one axis]``."""
    shape = backend.shape(raw)
    return backend.reshape(
        raw, (*shape[:kept], math.prod(shape[kept : kept + outer]), math.prod(shape[kept + outer :]))
    )


def _causal_mask(queries: Dim, axis: Dim, like: Tensor) -> Tensor:
    last = positions_like(queries, like) + (sizes_like(axis, like) - sizes_like(queries, like))
    return binary("maximum", last, 0) >= positions_like(axis, like)
