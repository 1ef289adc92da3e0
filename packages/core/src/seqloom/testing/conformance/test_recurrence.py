"""The fused kernels that loop over time, and the contexts that change how a block is computed."""

from typing import Any

import numpy as np
import pytest

from seqloom.backend import Array, Backend
from seqloom.errors import BackendError
from seqloom.testing.conformance.checks import Against, has_gradients, in_float64
from seqloom.testing.conformance.samples import Values, floats, sample


def test_scan(subject: Backend, device: str) -> None:
    def step(state: Array, x: Array) -> Array:
        return subject.binary("add", subject.binary("mul", state, 2.0), x)

    first = subject.from_numpy(floats(1, 0), device)
    for inputs, expected in [(floats([1, 2], [3, 4]), floats([1, 0], [3, 2], [9, 8])), (sample(0, 2), floats([1, 0]))]:
        states = subject.scan(step, subject.from_numpy(inputs, device), first)
        np.testing.assert_array_equal(subject.to_numpy(states), expected, strict=True)


def lstm(x: Values, lengths: Values, h: Values, c: Values, ff: Values, rec: Values, bias: Values | None) -> Any:
    y, h, c = np.zeros((len(x), *h.shape)), h.copy(), c.copy()
    for n, length in enumerate(lengths):
        for t in range(length):
            gates = ff @ x[t, n] + rec @ h[n] + (0 if bias is None else bias)
            write, keep, _, read = np.split(1 / (1 + np.exp(-gates)), 4)
            c[n] = keep * c[n] + write * np.tanh(np.split(gates, 4)[2])
            y[t, n] = h[n] = read * np.tanh(c[n])
    return y, h, c


def test_lstm(against: Against) -> None:
    check = against("lstm", in_float64(lstm))
    for width, lengths, bias in [(3, [2, 0, 3], sample(8)), (2, [2, 2], None), (0, [0], None), (1, [], None)]:
        state = sample(len(lengths), 2), sample(len(lengths), 2, seed=1)
        check(sample(width, len(lengths), 3), np.array(lengths, "int32"), *state, sample(8, 3), sample(8, 2), bias)


def test_mixed_precision(subject: Backend, device: str) -> None:
    x = subject.from_numpy(floats([1, 2], [3, 4]), device)
    if type(subject).mixed_precision is Backend.mixed_precision:
        with pytest.raises(BackendError, match="no mixed precision"), subject.mixed_precision("bfloat16"):
            pass
        return
    with subject.mixed_precision("bfloat16"):
        low = subject.matmul(x, x)
        with subject.mixed_precision(None):
            full = subject.matmul(x, x)
    assert [subject.dtype(y) for y in (low, full, subject.matmul(x, x))] == ["bfloat16", "float32", "float32"]
    np.testing.assert_array_equal(subject.to_numpy(low), [[7, 10], [15, 22]])


def test_recomputing(subject: Backend, device: str) -> None:
    masks = []

    def function(xs: list[Array]) -> Array:
        with subject.recomputing():
            kept = subject.dropout(subject.unary("exp", xs[0]), 0.5)
            masks.append(subject.to_numpy(kept) != 0)
            return subject.reduce("sum", subject.unary("sin", kept), [0])

    x = sample(20)
    total = subject.to_numpy(function([subject.from_numpy(x, device)]))
    np.testing.assert_allclose(total, np.sin(2 * np.exp(x) * masks[0]).sum(), atol=1e-4)
    if has_gradients(subject):
        (gradient,) = subject.gradients(function, [subject.from_numpy(x, device)])
        kept = 2 * np.exp(x) * masks[1]
        np.testing.assert_allclose(subject.to_numpy(gradient), np.cos(kept) * kept, atol=1e-4)
