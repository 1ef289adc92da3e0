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
    biases: Sequence[Values] | None = None,
    **options: Any,
) -> Any:
    queries, keys_, values_ = (
        np.split(x.swapaxes(0, 1), np.cumsum(lengths)[:-1], 1)
        for x, lengths in ((query, query_lengths), (keys, key_lengths), (values, key_lengths))
    )
    results = [
        attention(queries[i], keys_[i], values_[i], bias=0 if biases is None else biases[i][0], **options)
        for i in range(len(query_lengths))
    ]
    return np.concatenate(results, 1).swapaxes(0, 1)


def test_packed_attention(against: Against) -> None:
    check = against("packed_attention", in_float64(packed_attention))
    query, keys = sample(3, 2, 2), sample(4, 2, 2, seed=1)
    for size in (2, 1):
        values = sample(4, 2, size, seed=2)
        check(query, keys, values, [2, 1], [1, 3], scale=0.7)
        check(keys[::-1].copy(), keys, values, [1, 3], [1, 3], scale=0.7, causal=True)
    check(query, keys, values, [2, 1], [1, 3], scale=0.7, biases=[sample(1, 2, 2, 1), sample(1, 2, 1, 3)])
