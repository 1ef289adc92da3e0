"""The fused kernels of attention, over padded sequences and over those that lie end to end."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytest

from seqloom.backend import Backend
from seqloom.testing.conformance.checks import Against, in_float64
from seqloom.testing.conformance.references import log_softmax
from seqloom.testing.conformance.samples import INF, Values, sample


def attention(
    query: Values, keys: Values, values: Values, *, scale: float, mask: Any = True, bias: Any = 0, causal: bool = False
) -> Any:
    scores = scale * np.einsum("...nk,...mk->...nm", query, keys) + bias
    visible = np.tril(np.ones(scores.shape[-2:], bool)) if causal else mask
    return np.exp(log_softmax(np.where(visible, scores, -INF), -1)) @ values


@pytest.mark.parametrize("leading", [(), (2,), (2, 2), (2, 1, 2)], ids=str)
def test_attention(against: Against, leading: tuple[int, ...]) -> None:
    check, ones = against("attention", in_float64(attention)), (1,) * len(leading)
    query, keys, values = sample(*leading, 2, 2), sample(*leading, 3, 2), sample(*leading, 3, 1)
    mask = (sample(*leading[:1], *ones[1:], 1, 3, dtype="bool")) | np.array([False, True, False])
    check(query, keys, values, scale=0.7, mask=mask)
    check(query, keys, values, scale=0.7, mask=mask, bias=sample(*ones, 2, 3))
    if len(leading) == 2:
        check(query, keys, values, scale=0.7)
        check(query, keys, values, scale=0.7, causal=True)
        check(query, keys, values, scale=0.7, causal=True, bias=sample(*leading, 1, 3))
        check.values(query[..., :0, :], keys, values, scale=0.7)
        check.values(query[:0], keys[:0], values[:0], scale=0.7, mask=mask[:0])
        for dtype in ("float64", "float16"):
            check(query.astype(dtype), keys.astype(dtype), values.astype(dtype), scale=0.7, mask=mask)


def test_attention_dropout(subject: Backend, device: str) -> None:
    """With equal scores and the unit matrix as values, the result shows the weights."""
    query, keys, values = (
        subject.from_numpy(x[None, None].astype("float32"), device)
        for x in (np.zeros((500, 8)), np.ones((8, 8)), np.eye(8))
    )
    weights = subject.to_numpy(subject.attention(query, keys, values, scale=1.0, dropout=0.25))
    assert np.mean(weights == 0) == pytest.approx(0.25, abs=0.04)
    np.testing.assert_allclose(weights[weights != 0], 1 / 8 / 0.75, rtol=1e-2)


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


def _in_half_precision(subject: Backend, device: str, x: Values) -> Any:
    return subject.cast(subject.from_numpy(x.astype("float32"), device), "float16")


def test_attends_ragged(subject: Backend, device: str) -> None:
    """A backend that asks for the kernel has it, at least for heads of a common size."""
    x, offsets = (
        _in_half_precision(subject, device, sample(3, 2, 16)),
        subject.from_numpy(np.array([0, 3], "int32"), device),
    )
    result = subject.ragged_attention(x, x, x, (offsets, offsets), (3, 3), scale=1.0)
    assert subject.attends_ragged(x, 3, fused=True) == (result is not None)


@pytest.mark.parametrize("causal", [False, True])
def test_ragged_attention(subject: Backend, device: str, causal: bool) -> None:
    # The second sequence is empty, and the last row is filler.
    arrays = [sample(6, 2, 16, seed=seed) for seed in range(3)]
    query, keys, values = (_in_half_precision(subject, device, x) for x in arrays)
    offsets = subject.from_numpy(np.array([0, 2, 2, 5], "int32"), device)
    result = subject.ragged_attention(query, keys, values, (offsets, offsets), (4, 4), scale=0.2, causal=causal)
    if result is None:
        pytest.skip("the backend has no such kernel on this device")
    expected = packed_attention(arrays[0][:5], arrays[1][:5], arrays[2][:5], [2, 3], [2, 3], scale=0.2, causal=causal)
    np.testing.assert_allclose(subject.to_numpy(result)[:5], expected, atol=1e-2)


def test_shift_rows(against: Against) -> None:
    def by_index(x: Values, keys: int) -> Any:
        queries = np.arange(x.shape[1])[:, None]
        return x[:, queries, np.arange(keys) - queries + len(queries) - 1]

    for queries, keys in ((3, 3), (2, 4), (1, 2)):
        against("shift_rows", by_index)(sample(2, queries, queries + keys - 1), keys)
