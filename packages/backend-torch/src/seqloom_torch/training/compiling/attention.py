"""The forms that attention takes in a compiled step."""

from typing import Any

import torch

from seqloom.backend import Backend, Size

SHORT = 64


def is_short(width: Size) -> bool:
    """Whether attention on the CPU is best left padded, as two products with a compiled softmax between them.

    The sample decides. The other way suits any length, so only this one assumes something about later batches.
    """
    return (width.node.hint if isinstance(width, torch.SymInt) else width) <= SHORT and bool(width <= 2 * SHORT)


class ShiftRows(torch.autograd.Function):
    """``Backend.shift_rows`` as a gather both ways. The composition's reshapes would compile to integer divisions."""

    @staticmethod
    def _skewed(x: torch.Tensor, width: Size, direction: int) -> tuple[torch.Tensor, torch.Tensor]:
        """``width`` places in each row, from ``direction`` times the number of rows below it, and which exist."""
        rows, columns = (torch.arange(size, device=x.device) for size in (x.shape[-2], width))
        places = columns + direction * (x.shape[-2] - 1 - rows[:, None])
        return places, (places >= 0) & (places < x.shape[-1])

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, keys: Size) -> torch.Tensor:
        ctx.width = x.shape[-1]
        return x.gather(-1, ShiftRows._skewed(x, keys, 1)[0].expand(*x.shape[:-1], keys))

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        places, exists = ShiftRows._skewed(gradient, ctx.width, -1)
        gathered = gradient.gather(-1, (places * exists).expand(*gradient.shape[:-1], ctx.width))
        return torch.where(exists, gathered, 0), None


def attend_by_offsets(backend: Backend, *arrays: torch.Tensor, **options: Any) -> list[torch.Tensor]:
    """``Backend.ragged_attention`` of query, keys, values, both offsets and maybe the two arrays of ``by_distance``.

    It runs the eager kernels, which plan on the host.
    """
    query, keys, values, query_offsets, key_offsets, *by_distance = arrays
    rows, columns = query_offsets.diff(), key_offsets.diff()
    result_shape, kept = (*query.shape[:2], values.shape[2]), (rows > 0) & (columns > 0)
    plain = bool(kept.all()) and query_offsets[-1] == len(query) and key_offsets[-1] == len(keys)
    if not plain:  # The kernels know neither empty sequences nor filler.
        if not kept.any():
            return [query.new_zeros(result_shape)]
        of_query, of_keys = (kept.repeat_interleave(lengths).nonzero()[:, 0] for lengths in (rows, columns))
        query, keys, values = query[of_query], keys[of_keys], values[of_keys]
        by_distance = by_distance and [by_distance[0][of_query], by_distance[1]]
    lengths = rows[kept].tolist(), columns[kept].tolist()
    distances = (by_distance[0], by_distance[1]) if by_distance else None
    result = backend.packed_attention(query, keys, values, *lengths, by_distance=distances, **options)
    return [result if plain else result.new_zeros(result_shape).index_copy(0, of_query, result)]
