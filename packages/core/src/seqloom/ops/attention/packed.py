"""Attention between packed tensors, sequence by sequence."""

from dataclasses import dataclass
from typing import Any

from seqloom.backend import Array, Backend
from seqloom.ops.matmul import matmul
from seqloom.ops.positions import distances_to_keys
from seqloom.tensor import Dim, Layout, Packing, Tensor, arrange, wrap

# In products of a query's and a key's feature: what it costs to copy one position of an operand to a padded array and
# back, and to call a fused kernel once more. With a bias or dropout, a sequence takes several calls.
COST_OF_A_POSITION = 32
COST_OF_A_CALL = 150_000
CALLS_IF_UNFUSED = 4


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

    def arrays(self, heads: Dim) -> tuple[Array, Array]:
        """``by_distance`` of ``Backend.packed_attention``, for a packed query that attends to itself."""
        return self.query.storage, arrange(self.encoding, (heads, self.key_dim, self.distances))


def attends_packed(x: Tensor, features: int, *, fused: bool) -> bool:
    """Whether attention over ``x``, with that many key features in all, is faster if ``x`` stays packed.

    On an accelerator or under a tracer, that takes one kernel for all sequences.
    """
    packing = x.layout.packing
    if packing is None:
        return False
    if not packing.frames.known or x.device != "cpu":
        return x.backend.attends_ragged(x.storage, packing.frames.width, fused=fused)
    if not packing.frames.shortest:
        return False
    width, mean = packing.frames.width, packing.frames.total / packing.frames.values.size
    saved = features * (width * width - mean * mean + COST_OF_A_POSITION * width)
    return bool(saved >= COST_OF_A_CALL * (1 if fused else CALLS_IF_UNFUSED))


def attend_packed(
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
    """``dot_attention`` for packed multi-head operands, or None if they have another form or that would be slower."""
    rows, columns = query.layout.packing, keys.layout.packing
    if rows is None or columns is None or len(query.layout.axes) != 3:
        return None
    heads, value_dim = query.layout.axes[1], values.layout.axes[-1]
    form = ((rows, heads, key_dim), (columns, heads, key_dim), (columns, heads, value_dim))
    if (query.layout.axes, keys.layout.axes, values.layout.axes) != form or (rows.batch, axis) != columns._parts():
        return None
    if not query.storage.dtype == keys.storage.dtype == values.storage.dtype:
        return None
    if (causal is not None or bias is not None) and (axis != rows.time.twin() or causal not in (None, rows.time)):
        return None
    if bias is not None and (bias.query.layout.axes != form[0] or bias.encoding.layout.ragged()):
        return None
    if not attends_packed(keys, heads.width * key_dim.width, fused=bias is None and not dropout):
        return None
    backend, operands = query.backend, (query.storage, keys.storage, values.storage)
    options: dict[str, Any] = {"scale": scale, "causal": causal is not None, "dropout": dropout}
    by_distance, raw = None if bias is None else bias.arrays(heads), None
    if not (rows.frames.known and columns.frames.known) or query.device != "cpu":
        raw = _by_offsets(backend, operands, rows, columns, by_distance=by_distance, **options)
    elif rows.frames.shortest:
        lengths = rows.frames.values.tolist(), columns.frames.values.tolist()
        raw = backend.packed_attention(*operands, *lengths, by_distance=by_distance, **options)
    if raw is None:
        return None
    dims = (*(dim for dim in query.dims if dim in (rows.batch, heads)), rows.time, value_dim)
    return wrap(raw, Layout(dims, (rows, heads, value_dim), value_dim if values.feature_dim == value_dim else None))


def _by_offsets(
    backend: Backend, operands: tuple[Array, Array, Array], rows: Packing, columns: Packing, **options: Any
) -> Array | None:
    device = backend.device(operands[0])
    query, keys, values = (
        p.without_filler(backend, x) for p, x in zip((rows, columns, columns), operands, strict=True)
    )
    offsets = rows.offsets(backend, device), columns.offsets(backend, device)
    raw = backend.ragged_attention(query, keys, values, offsets, (rows.frames.width, columns.frames.width), **options)
    return None if raw is None else rows.without_filler(backend, raw)
