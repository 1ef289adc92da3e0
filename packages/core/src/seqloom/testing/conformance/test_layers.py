"""The fused kernels of linear layers, normalisation and dropout."""

from typing import Any

import numpy as np
import pytest

from seqloom.backend import Backend
from seqloom.testing.conformance.checks import Against, has_gradients, in_float64
from seqloom.testing.conformance.references import log_softmax, logsumexp
from seqloom.testing.conformance.samples import INF, PRECISIONS, Values, floats, sample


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
