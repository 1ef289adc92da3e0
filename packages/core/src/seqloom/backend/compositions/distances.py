"""Attention scores that depend on the distance between query and key."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from seqloom.backend.primitives import Array, Size

if TYPE_CHECKING:
    from seqloom.backend.kernels import Backend


def shift_rows(backend: Backend, raw: Array, keys: Size) -> Array:
    """Turn ``[..., queries, distances]``, whose distances rise from ``1 - queries``, into ``[..., queries, keys]``."""
    *outer, rows, width = backend.shape(raw)
    # Row i starts at distance -i, which is rows - 1 - i entries in. Reading the flat array in rows that are one
    # shorter moves each to its place, and copies nothing.
    if not isinstance(rows, int) or rows < 2:
        raw, width = backend.pad(raw, len(outer) + 1, 0, 2), width + 2
    start, stride = backend.larger_size(rows - 1, 0), backend.larger_size(width - 1, keys)
    flat = backend.slice(backend.reshape(raw, (*outer, rows * width)), len(outer), start, start + rows * stride)
    return backend.slice(backend.reshape(flat, (*outer, rows, stride)), len(outer) + 1, 0, keys)


def biases(backend: Backend, query: Array, encoding: Array, lengths: Sequence[int]) -> Iterator[Array]:
    """``[1, heads, length, length]`` for each sequence. See ``by_distance`` of ``Backend.packed_attention``."""
    centre = backend.shape(encoding)[2] // 2
    for part, length in zip(backend.split(backend.transpose(query, (1, 0, 2)), lengths, 1), lengths, strict=True):
        scores = backend.matmul(part, backend.slice(encoding, 2, centre + 1 - length, centre + length))
        yield backend.expand_axes(shift_rows(backend, scores, length), [0])
