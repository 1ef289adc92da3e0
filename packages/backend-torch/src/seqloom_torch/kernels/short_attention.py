"""Attention over short packed sequences on the CPU, as batched matrix products.

At these lengths the fused kernel's time is nearly all overhead. So the sequences are sorted into a few groups, each
padded only to its own longest, and every head of every sequence in a group goes through one product.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

MAX_LENGTH = 64
_GROUPS = 3


class _Side:
    """Moves an operand between ``[rows, heads, features]`` and ``[sequences * heads, width, features]`` by group."""

    def __init__(self, lengths: NDArray[Any], groups: Sequence[NDArray[Any]], heads: int) -> None:
        starts, sources = np.cumsum(lengths) - lengths, []
        self.heads, self.real = heads, []
        for members in groups:
            positions = np.arange(lengths[members].max())
            real = positions < lengths[members, None]
            # The padding repeats the sequence's own first row, so nothing of a batch mate can reach a result.
            rows = starts[members, None] + positions * real
            sources.append((rows[:, None] * heads + np.arange(heads)[:, None]).ravel())
            self.real.append(np.repeat(real, heads, 0))
        source, is_real = np.concatenate(sources), np.concatenate([real.ravel() for real in self.real])
        places = np.empty(lengths.sum() * heads, "int64")
        places[source[is_real]] = np.flatnonzero(is_real)
        self.sources, self.places, self.padding = map(torch.from_numpy, (source, places, np.flatnonzero(~is_real)))

    def spread(self, x: torch.Tensor) -> torch.Tensor:
        """The rows of all groups, one after the other."""
        return x.flatten(0, 1).index_select(0, self.sources)

    def groups(self, spread: torch.Tensor) -> list[torch.Tensor]:
        """A view for each group."""
        parts = spread.split_with_sizes([real.size for real in self.real])
        return [part.view(*real.shape, -1) for part, real in zip(parts, self.real, strict=True)]

    def collect(self, spread: torch.Tensor) -> torch.Tensor:
        """The inverse of ``spread``."""
        return spread.index_select(0, self.places).view(-1, self.heads, spread.shape[1]).detach()


@functools.lru_cache(maxsize=8)  # All layers of a step have the same lengths.
def _plan(
    query_lengths: tuple[int, ...], key_lengths: tuple[int, ...], heads: int, causal: bool
) -> tuple[_Side, _Side, list[torch.Tensor]]:
    """The two sides, and for each group what is added to its scores to hide keys."""
    rows, columns = np.array(query_lengths), np.array(key_lengths)
    groups = np.array_split(np.argsort(rows + columns, kind="stable"), min(_GROUPS, len(rows)))
    queries = _Side(rows, groups, heads)
    keys = queries if query_lengths == key_lengths else _Side(columns, groups, heads)
    visible = [real[:, None] for real in keys.real]
    if causal:
        visible = [
            mask & np.tri(real.shape[1], mask.shape[2], dtype=bool)
            for mask, real in zip(visible, queries.real, strict=True)
        ]
    return queries, keys, [torch.from_numpy(np.where(mask, np.float32(0), np.float32(-math.inf))) for mask in visible]


class ShortAttention(torch.autograd.Function):
    """``apply(query, keys, values, query_lengths, key_lengths, scale, causal)``: see ``Backend.packed_attention``."""

    @staticmethod
    def supports(query: torch.Tensor, values: torch.Tensor, *lengths: Sequence[int]) -> bool:
        """Whether it takes these operands, and is the faster way for them."""
        short = max(map(max, lengths)) <= MAX_LENGTH
        return short and query.is_cpu and query.dtype == torch.float32 and query.numel() > 0 and values.numel() > 0

    @staticmethod
    def forward(ctx: Any, query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, *options: Any) -> torch.Tensor:
        query_lengths, key_lengths, scale, causal = options
        rows, columns, masks = _plan(tuple(query_lengths), tuple(key_lengths), query.shape[1], causal)
        query, keys, values = rows.spread(query), columns.spread(keys), columns.spread(values)
        result, weights = query.new_empty(len(query), values.shape[1]), []
        operands = rows.groups(query), columns.groups(keys), columns.groups(values), masks, rows.groups(result)
        for q, k, v, mask, out in zip(*operands, strict=True):
            weights.append(torch.baddbmm(mask, q, k.mT, alpha=scale).softmax(2))
            torch.bmm(weights[-1], v, out=out)
        ctx.sides, ctx.scale = (rows, columns), scale
        ctx.save_for_backward(query, keys, values, *weights)
        return rows.collect(result)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (rows, columns), (query, keys, values, *weights) = ctx.sides, ctx.saved_tensors
        grad = rows.spread(grad).index_fill_(0, rows.padding, 0)
        of_query, of_keys, of_values = map(torch.empty_like, (query, keys, values))
        operands = *map(rows.groups, (grad, query, of_query)), *map(columns.groups, (keys, of_keys, values, of_values))
        for p, g, q, of_q, k, of_k, v, of_v in zip(weights, *operands, strict=True):
            torch.bmm(p.mT, g, out=of_v)
            of_scores = torch._softmax_backward_data(torch.bmm(g, v.mT), p, 2, p.dtype).mul_(ctx.scale)
            torch.bmm(of_scores, k, out=of_q)
            torch.bmm(of_scores.mT, q, out=of_k)
        return rows.collect(of_query), columns.collect(of_keys), columns.collect(of_values), None, None, None, None
