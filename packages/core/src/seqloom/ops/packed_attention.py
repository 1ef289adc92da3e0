"""Attention between packed tensors, in groups of similar lengths."""

from dataclasses import dataclass

from seqloom.backend import Array
from seqloom.ops.matmul import matmul
from seqloom.ops.positions import distances_to_keys, shift_rows
from seqloom.tensor import Dim, Layout, Packing, Tensor, arrange, wrap
from seqloom.tensor.length_groups import LengthGroups, group_by_length


@dataclass(frozen=True)
class DistanceBias:
    """A bias of attention scores: ``query . encoding`` at each key's distance, in the order of ``relative_positions``.

    It is given in this form because the full array of scores would be padded.
    """

    query: Tensor
    encoding: Tensor
    key_dim: Dim
    queries: Dim
    distances: Dim

    def for_keys(self, keys: Dim) -> Tensor:
        """The bias of every query and key."""
        scores = matmul(self.query, self.encoding, reduce=self.key_dim)
        return distances_to_keys(scores, queries=self.queries, distances=self.distances, keys=keys)


def can_group(x: Tensor) -> bool:
    """Whether attention should get ``x`` as it is. On an accelerator, more calls cost more than the padding does."""
    packing = x.layout.packing
    return packing is not None and packing.frames.known and bool(packing.frames.total) and x.device == "cpu"


def attend_in_groups(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    *,
    key_dim: Dim,
    axis: Dim,
    scale: float,
    dropout: float,
    causal: Dim | None,
    bias: DistanceBias | None,
) -> Tensor | None:
    """``dot_attention`` for packed multi-head operands, or None if they are of another form."""
    rows, columns, backend = query.layout.packing, keys.layout.packing, query.backend
    if rows is None or columns is None or not (can_group(query) and can_group(keys)) or len(query.layout.axes) != 3:
        return None
    heads, value_dim = query.layout.axes[1], values.layout.axes[-1]
    expected = ((rows, heads, key_dim), (columns, heads, key_dim), (columns, heads, value_dim))
    if tuple(x.layout.axes for x in (query, keys, values)) != expected or not query.dtype == keys.dtype == values.dtype:
        return None
    if rows.batch != columns.batch or columns.time != axis or axis == rows.time or not columns.frames.shortest:
        return None
    if (causal is not None or bias is not None) and (axis != rows.time.twin() or causal not in (None, rows.time)):
        return None
    if bias is not None and (bias.query.layout.axes != expected[0] or bias.encoding.layout.ragged()):
        return None
    query_groups, key_groups = _groups(rows, columns, heads.width * key_dim.width, query)
    biases = [None] * len(query_groups.shapes) if bias is None else _biases(bias, heads, query_groups)
    operands = query_groups.split(query.storage), key_groups.split(keys.storage), key_groups.split(values.storage)
    results = [
        backend.attention(
            q, k, v, scale=scale, mask=None if causal else mask, bias=b, causal=bool(causal), dropout=dropout
        )
        for q, k, v, mask, b in zip(*operands, key_groups.masks, biases, strict=True)
    ]
    shared = [dim for dim in query.dims if dim in (rows.batch, heads)]
    feature_dim = value_dim if values.feature_dim == value_dim else None
    return wrap(
        query_groups.join(results), Layout((*shared, rows.time, value_dim), (rows, heads, value_dim), feature_dim)
    )


def _groups(rows: Packing, columns: Packing, features: int, like: Tensor) -> tuple[LengthGroups, LengthGroups]:
    def plan() -> tuple[LengthGroups, LengthGroups]:
        groups = group_by_length(rows.frames.values, columns.frames.values, features)
        queries = LengthGroups(rows, groups, like.backend, "cpu")
        return queries, queries if columns.time == rows.time.twin() else LengthGroups(
            columns, groups, like.backend, "cpu"
        )

    planned: tuple[LengthGroups, LengthGroups] = rows.frames.memo(("groups", columns, features), like.backend, plan)
    return planned


def _biases(bias: DistanceBias, heads: Dim, groups: LengthGroups) -> list[Array]:
    backend, centre = groups.backend, bias.queries.width - 1
    encoding = arrange(bias.encoding, (heads, bias.key_dim, bias.distances))
    biases = []
    for query, (_, width) in zip(groups.split(bias.query.storage), groups.shapes, strict=True):
        scores = backend.matmul(query, backend.slice(encoding, 2, centre + 1 - width, centre + width))
        biases.append(shift_rows(backend, scores, width))
    return biases
