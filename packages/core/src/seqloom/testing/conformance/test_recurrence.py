"""The fused kernels that loop over time."""

import itertools
from typing import Any

import numpy as np

from seqloom.backend import Array, Backend
from seqloom.testing.conformance.checks import Against, in_float64
from seqloom.testing.conformance.samples import Values, sample


def test_scan(against: Against, subject: Backend) -> None:
    def step(state: Array, x: Array) -> Array:
        return subject.binary("add", subject.unary("sin", state), x)

    def scan(_: object, inputs: Values, state: Values) -> Values:
        return np.array(list(itertools.accumulate(inputs, lambda state, x: np.sin(state) + x, initial=state)))

    check = against("scan", scan)
    check(step, sample(3, 2, 2), sample(2, 2))
    check(step, sample(3), sample(2))
    check(step, sample(0, 2), sample(2))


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
    for width, lengths, bias in [
        (3, [2, 0, 3], sample(8)),
        (2, [2, 2], None),
        (3, [1, 2], None),
        (0, [0], None),
        (1, [], None),
    ]:
        state = sample(len(lengths), 2), sample(len(lengths), 2, seed=1)
        check(sample(width, len(lengths), 3), np.array(lengths, "int32"), *state, sample(8, 3), sample(8, 2), bias)
