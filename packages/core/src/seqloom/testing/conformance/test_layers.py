"""The fused kernels of normalisation, attention, dropout and the losses."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytest

from seqloom.backend import Backend
from seqloom.testing.conformance.checks import Against, has_gradients, in_float64
from seqloom.testing.conformance.samples import INF, INTS, PRECISIONS, OnHost, Values, floats, sample


def logsumexp(x: Values, axes: Sequence[int]) -> Any:
    return np.logaddexp.reduce(x, tuple(axes), initial=-INF)


def log_softmax(x: Values, axis: int) -> Any:
    return x - np.expand_dims(logsumexp(x, [axis]), axis)


def affine(x: Values, scale: Values | None, bias: Values | None) -> Any:
    return x * (1 if scale is None else scale) + (0 if bias is None else bias)


def test_mean(against: Against) -> None:
    check = against("mean", in_float64(lambda x, axes: x.mean(tuple(axes))))
    for dtype in PRECISIONS:
        check(sample(2, 3, 2, dtype=dtype), [1])
    check(sample(2, 3, 2), [2, 0])
    check(sample(0, 3), [1])
    check(np.full(300, 400, "float16"), [0])  # The sum is beyond float16.


def test_logsumexp(against: Against) -> None:
    check = against("logsumexp", in_float64(logsumexp))
    for dtype in PRECISIONS:
        check(sample(2, 3, 2, dtype=dtype), [1])
    check(sample(2, 3, 2), [2, 0])
    check(floats([200, 201, -INF], [-200, -INF, -INF]), [1])
    check.values(floats([-INF, -INF], [INF, 0]), [1])
    check.values(sample(2, 0), [1])


def test_log_softmax(against: Against) -> None:
    check = against("log_softmax", in_float64(log_softmax))
    for dtype in PRECISIONS:
        check(sample(2, 3, dtype=dtype), 1)
    check(sample(2, 3, 2), 0)
    check.values(floats([20_000, 20_001, -INF], [-200, -INF, -INF]), 1)
    check.values(sample(2, 0), 1)
    check.values(sample(0, 2), 1)


def test_softmax(against: Against) -> None:
    check = against("softmax", in_float64(lambda x, axis: np.exp(log_softmax(x, axis))))
    for dtype in PRECISIONS:
        check(sample(2, 3, dtype=dtype), 1)
    check(sample(2, 3, 2), 0)
    check(floats([200, 201, -INF], [-200, -INF, -INF]), 1)
    check.values(sample(2, 0), 1)
    check.values(sample(0, 2), 1)


def test_linear(against: Against) -> None:
    check = against("linear", in_float64(lambda x, weight, bias: affine(x @ weight, None, bias)))
    for dtype in PRECISIONS:
        check(sample(2, 3, dtype=dtype), sample(3, 4, dtype=dtype), sample(4, dtype=dtype))
    for leading in [(), (2, 2), (2, 0)]:
        check(sample(*leading, 3), sample(3, 4), sample(4))
    check(sample(2, 3), sample(3, 4), None)
    check(sample(2, 0), sample(0, 4), sample(4))


def check_norm(against: Against, method: str, *, centre: bool) -> None:
    def norm(x: Values, scale: Values | None, bias: Values | None, eps: float) -> Any:
        x = x - centre * x.mean(-1, keepdims=True)
        return affine(x / np.sqrt(np.mean(x**2, -1, keepdims=True) + eps), scale, bias)

    check = against(method, in_float64(norm))
    for dtype in PRECISIONS:
        check(sample(2, 4, dtype=dtype), sample(4, dtype=dtype), sample(4, dtype=dtype, seed=1), 0.1)
    for scale, bias in [(None, None), (sample(4), None), (None, sample(4))]:
        check(sample(2, 4), scale, bias, 1e-6)
    for leading in [(), (2, 2), (0,)]:
        check(sample(*leading, 4), sample(4), sample(4, seed=1), 1e-6)
    check(np.zeros((2, 4), "float32"), sample(4), None, 0.1)
    check(sample(2, 4, dtype="float16") * 400, sample(4), sample(4, seed=1), 1e-6)  # The squares are beyond float16.


def test_rms_norm(against: Against) -> None:
    check_norm(against, "rms_norm", centre=False)


def test_layer_norm(against: Against) -> None:
    check_norm(against, "layer_norm", centre=True)


def test_batch_norm(against: Against) -> None:
    for rows, dtype, with_affine in [
        (4, "float32", True),
        (4, "float64", True),
        (4, "float32", False),
        (1, "float32", True),
    ]:
        x = sample(rows, 3, dtype=dtype)
        statistics = x.mean(0), x.var(0)  # Constants, since they have no gradient.

        def batch_norm(x: Values, scale: Any, bias: Any, eps: float, statistics: Any = statistics) -> Any:
            return affine((x - x.mean(0)) / np.sqrt(x.var(0) + eps), scale, bias), *statistics

        scale, bias = (sample(3, dtype=dtype, seed=seed) if with_affine else None for seed in (1, 2))
        against("batch_norm", in_float64(batch_norm))(x, scale, bias, 0.01)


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


def test_dropout(subject: Backend, device: str) -> None:
    for dtype in PRECISIONS:
        x = subject.full((100, 100), 3.0, dtype, device)
        first, second = (subject.to_numpy(subject.dropout(x, 0.25)) for _ in range(2))
        assert first.dtype == dtype and set(first.flat) == {0, first.max()} and first.max() == pytest.approx(4, 1e-3)
        assert np.mean(first == 0) == pytest.approx(0.25, abs=0.03)
        assert np.mean((first == 0) & (second == 0)) == pytest.approx(0.25**2, abs=0.02), (
            "two calls are not independent"
        )
    if has_gradients(subject):
        x = subject.full([100], 1.0, "float32", device)
        subject.set_random_seed(3)
        factors = subject.to_numpy(subject.dropout(x, 0.25))
        subject.set_random_seed(3)
        (gradient,) = subject.gradients(lambda xs: subject.reduce("sum", subject.dropout(xs[0], 0.25), [0]), [x])
        np.testing.assert_allclose(subject.to_numpy(gradient), factors, rtol=1e-6)


def test_cross_entropy(against: Against) -> None:
    check = against("cross_entropy", in_float64(lambda x, labels: -log_softmax(x, 1)[np.arange(len(x)), labels]))
    for dtype, label_dtype in zip(PRECISIONS, itertools.cycle(INTS)):
        check(sample(4, 3, dtype=dtype), np.array([2, 0, 2, 1], label_dtype))
    check(floats([200, -200, -INF]), np.array([1]))
    check(sample(0, 3), np.array([], "int32"))


def ctc_loss(
    scores: Values, labels: Values, lengths: Values, label_lengths: Values, *, blank: int, normalize: bool
) -> Any:
    """Adds up the probability of every path that collapses to the labels."""
    losses = []
    for row, frames in enumerate(log_softmax(scores, 2) if normalize else scores):
        paths = [
            path
            for path in itertools.product(range(scores.shape[2]), repeat=lengths[row])
            if [c for c, _ in itertools.groupby(path) if c != blank] == labels[row, : label_lengths[row]].tolist()
        ]
        totals = [frames[range(len(path)), path].sum() for path in paths]
        losses.append(-logsumexp(np.array(totals), [0]) if paths else 0)
    return np.array(losses)


@pytest.mark.parametrize("normalize", [True, False], ids=["logits", "log_probs"])
def test_ctc_loss(against: Against, normalize: bool) -> None:
    check = against("ctc_loss", in_float64(ctc_loss))
    # A repeated label; padded frames; no labels; too few frames for a repetition; no frames.
    labels = np.array([[1, 1], [0, 1], [0, 0], [1, 1], [1, 0]], "int32")
    lengths, label_lengths = np.array([4, 3, 2, 2, 0], "int32"), np.array([2, 2, 0, 2, 1], "int32")
    check(sample(5, 4, 3), labels, lengths.view(OnHost), label_lengths.view(OnHost), blank=2, normalize=normalize)
    check(
        sample(5, 4, 3, dtype="float64"),
        labels.astype("int64") + 1,
        lengths,
        label_lengths,
        blank=0,
        normalize=normalize,
    )
