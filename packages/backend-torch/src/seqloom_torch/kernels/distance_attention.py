"""Self-attention with relative positions over packed sequences on the CPU, under a single autograd node.

Composed of ops, each sequence would take twenty nodes, and the gradient of every slice an array of zeros.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch


def _by_key(scores: torch.Tensor) -> torch.Tensor:
    """The view ``[heads, queries, keys]`` of a whole contiguous array ``[heads, queries, distances]``."""
    heads, length, width = scores.shape
    return scores.as_strided((heads, length, length), (length * width, width - 1, 1), length - 1)


def _sequences(lengths: Sequence[int], *packed: torch.Tensor) -> Iterator[tuple[torch.Tensor, ...]]:
    """For each sequence, its views ``[heads, length, ...]`` of the arrays ``[rows, heads, ...]``."""
    return zip(*(x.transpose(0, 1).split_with_sizes(lengths, 1) for x in packed), strict=True)


def _rows(sequences: Sequence[torch.Tensor]) -> torch.Tensor:
    return torch.cat([x.transpose(0, 1) for x in sequences])


def _near(encoding: torch.Tensor, length: int) -> torch.Tensor:
    """The distances that occur in a sequence of that length."""
    return encoding.narrow(2, encoding.shape[2] // 2 + 1 - length, 2 * length - 1)


class DistanceAttention(torch.autograd.Function):
    """``apply(query, keys, values, *by_distance, lengths, scale, causal, dropout)``: see ``packed_attention``."""

    @staticmethod
    def supports(*operands: torch.Tensor) -> bool:
        return all(x.is_cpu and x.dtype == torch.float32 and x.numel() for x in operands)

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> torch.Tensor:
        *packed, encoding, lengths, scale, causal, dropout = arguments
        encoding = encoding.expand(packed[0].shape[1], -1, -1)  # The heads may share one. Autograd sums its gradient.
        results, kept = [], []
        for q, k, v, asking in _sequences(lengths, *packed):
            scores = torch.baddbmm(_by_key(torch.bmm(asking, _near(encoding, q.shape[1]))), q, k.mT, alpha=scale)
            if causal:
                scores.masked_fill_(scores.new_ones(scores.shape[1:], dtype=torch.bool).triu_(1), -math.inf)
            weights = dropped = scores.softmax(2)
            if dropout:
                dropped = torch.rand_like(weights).ge_(dropout).mul_(weights).mul_(1 / (1 - dropout))
            results.append(torch.bmm(dropped, v))
            if any(ctx.needs_input_grad):
                kept += [weights, dropped]
        ctx.lengths, ctx.scale = lengths, scale
        ctx.save_for_backward(*packed, encoding, *kept)
        return _rows(results)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        query, keys, values, by_distance, encoding, *kept = ctx.saved_tensors
        of_encoding, grads = torch.zeros_like(encoding), []
        sequences = _sequences(ctx.lengths, grad.contiguous(), query, keys, values, by_distance)
        for (g, q, k, v, asking), weights, dropped in zip(sequences, kept[::2], kept[1::2], strict=True):
            heads, length, _ = weights.shape
            weighted = torch.bmm(g, v.mT).mul_(dropped)
            of_scores = weighted.addcmul_(weights, weighted.sum(2, keepdim=True), value=-1)
            of_distances = weights.new_zeros(heads, length, 2 * length - 1)
            _by_key(of_distances).copy_(of_scores)
            _near(of_encoding, length).add_(torch.bmm(asking.mT, of_distances))
            of_asking = torch.bmm(of_distances, _near(encoding, length).mT)
            grads.append((torch.bmm(of_scores, k), torch.bmm(of_scores.mT, q), torch.bmm(dropped.mT, g), of_asking))
        of_query, of_keys, *others = map(_rows, zip(*grads, strict=True))
        return of_query.mul_(ctx.scale), of_keys.mul_(ctx.scale), *others, of_encoding, None, None, None, None
