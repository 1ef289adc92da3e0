"""Attention over packed sequences on the CPU: one fused call for each, under a single autograd node.

With a node per sequence, as ``scaled_dot_product_attention`` makes, short sequences would be slower than padded ones.
"""

from collections.abc import Sequence
from typing import Any

import torch

_forward = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default
_backward = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward.default


def _sequences(x: torch.Tensor, lengths: Sequence[int]) -> Sequence[torch.Tensor]:
    """Views ``[1, heads, length, ...]`` of ``[rows, heads, ...]``."""
    return x.transpose(0, 1).unsqueeze(0).split_with_sizes(lengths, 2)


def _rows(sequences: Sequence[torch.Tensor]) -> torch.Tensor:
    """The inverse of ``_sequences``."""
    return torch.cat([x.transpose(1, 2) for x in sequences], 1).squeeze(0).detach()


class PackedAttention(torch.autograd.Function):
    """``apply(query, keys, values, query_lengths, key_lengths, scale, causal)``: see ``Backend.packed_attention``."""

    @staticmethod
    def supports(query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> bool:
        """Whether torch's kernel takes these operands."""
        dense = query.stride(-1) == keys.stride(-1) == values.stride(-1) == 1
        return query.is_cpu and dense and query.shape[-1] == values.shape[-1] > 0 and query.shape[1] > 0

    @staticmethod
    def forward(ctx: Any, query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, *options: Any) -> torch.Tensor:
        rows, columns, scale, causal = ctx.options = options
        operands = zip(_sequences(query, rows), _sequences(keys, columns), _sequences(values, columns), strict=True)
        outputs, normalisers = zip(*[_forward(*each, 0.0, causal, scale=scale) for each in operands], strict=True)
        result = _rows(outputs)
        ctx.save_for_backward(query, keys, values, result, *normalisers)
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        rows, columns, scale, causal = ctx.options
        query, keys, values, result, *normalisers = ctx.saved_tensors
        packed = ((grad.contiguous(), rows), (query, rows), (keys, columns), (values, columns), (result, rows))
        operands = zip(*(_sequences(*each) for each in packed), normalisers, strict=True)
        grads = zip(*[_backward(*each, 0.0, causal, scale=scale) for each in operands], strict=True)
        return *map(_rows, grads), None, None, None, None
