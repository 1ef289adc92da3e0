"""The fused kernel of attention over sequences that lie end to end."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from seqloom.testing.conformance.checks import Against, in_float64
from seqloom.testing.conformance.samples import Values, sample
from seqloom.testing.conformance.test_layers import attention


def packed_attention(
    query: Values,
    keys: Values,
    values: Values,
    query_lengths: Sequence[int],
    key_lengths: Sequence[int],
    *,
    by_distance: tuple[Values, Values] | None = None,
    **options: Any,
) -> Any:
    queries, keys_, values_ = (
        np.split(x.swapaxes(0, 1), np.cumsum(lengths)[:-1], 1)
        for x, lengths in ((query, query_lengths), (keys, key_lengths), (values, key_lengths))
    )
    results, starts = [], np.cumsum(query_lengths) - query_lengths
    for start, length, *operands in zip(starts, query_lengths, queries, keys_, values_, strict=True):
        bias = 0
        if by_distance:
            asking, encoding = by_distance
            distances = np.arange(length) - np.arange(length)[:, None] + encoding.shape[2] // 2
            bias = np.einsum("qhf,hfqk->hqk", asking[start : start + length], encoding[:, :, distances])
        results.append(attention(*operands, bias=bias, **options))
    return np.concatenate(results, 1).swapaxes(0, 1)


def test_packed_attention(against: Against) -> None:
    check = against("packed_attention", in_float64(packed_attention))
    query, keys = sample(3, 2, 2), sample(4, 2, 2, seed=1)
    for size in (2, 1):
        values = sample(4, 2, size, seed=2)
        check(query, keys, values, [2, 1], [1, 3], scale=0.7)
        check(keys[::-1].copy(), keys, values, [1, 3], [1, 3], scale=0.7, causal=True)
    for causal in (False, True):
        by_distance = sample(4, 2, 2, seed=3), sample(2, 2, 7, seed=4)
        check(keys[::-1].copy(), keys, values, [1, 3], [1, 3], scale=0.7, by_distance=by_distance, causal=causal)
