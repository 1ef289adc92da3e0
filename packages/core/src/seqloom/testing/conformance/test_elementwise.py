"""Functions of each element."""

import math
import operator
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np
import pytest

from seqloom.backend.compositions.activations import ACTIVATIONS
from seqloom.backend.primitives import ARITHMETIC_OPS, COMPARISON_OPS, FLOAT_UNARY_OPS, LOGICAL_OPS, UNARY_OPS
from seqloom.testing.conformance.checks import Against, in_float64
from seqloom.testing.conformance.samples import DTYPES, FLOATS, INF, INTS, NAN, NUMBERS, Values, floats, sample

erf = np.vectorize(math.erf, otypes=[float])


def erfinv(x: float) -> float:
    if -1 < x < 1:
        return NormalDist().inv_cdf((x + 1) / 2) / math.sqrt(2)
    return x * INF if abs(x) == 1 else NAN


UNARY: dict[str, Callable[[Values], Any]] = {
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "erf": erf,
    "erfinv": np.vectorize(erfinv, otypes=[float]),
    "neg": np.negative,
    "is_finite": np.isfinite,
}
BINARY: dict[str, Callable[[Any, Any], Any]] = {
    op: getattr(operator, op) for op in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
}
ACTIVATION: dict[str, Callable[[Values], Any]] = {
    "relu": lambda x: np.maximum(x, 0),
    "rsqrt": lambda x: x**-0.5,
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
    "log_sigmoid": lambda x: -np.logaddexp(0, -x),
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "selu": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
}


def unary(op: str, x: Values) -> Any:
    return (UNARY.get(op) or getattr(np, op))(x)


def as_arrays(a: Any, b: Any) -> tuple[Values, Values]:
    """Both operands, where a Python scalar takes the other's dtype."""
    dtype = (a if isinstance(a, np.ndarray) else b).dtype
    return np.asarray(a, dtype), np.asarray(b, dtype)


def binary(op: str, a: Any, b: Any) -> Any:
    return (BINARY.get(op) or getattr(np, op))(*as_arrays(a, b))


@pytest.mark.parametrize("op", UNARY_OPS)
def test_unary(against: Against, op: str) -> None:
    check = against("unary", in_float64(unary) if op in FLOAT_UNARY_OPS else unary)
    if op == "logical_not":
        check(op, sample(2, 3, dtype="bool"))
        return
    for dtype in FLOATS:
        x = sample(2, 3, dtype=dtype)
        check(op, abs(x) if op in ("log", "log1p", "sqrt") else x / 2.5 if op == "erfinv" else x)
    check.values(op, floats(-INF, -100, -2.5, -1, -0.5, 0, 0.5, 1, 1.5, 30, INF, NAN))
    check.values(op, np.array(0.25, "float32"))
    check.values(op, sample(2, 0))
    for dtype in INTS if op in ("neg", "abs") else ():
        check(op, sample(2, 3, dtype=dtype))


@pytest.mark.parametrize("op", ARITHMETIC_OPS + COMPARISON_OPS)
def test_binary(against: Against, op: str) -> None:
    check = against("binary", binary)
    for dtype in FLOATS if op == "truediv" else NUMBERS:
        a, b, scalar = sample(2, 3, dtype=dtype), sample(3, dtype=dtype, seed=1), 3 if dtype in INTS else 0.7
        if op == "pow":
            a, b = abs(a), abs(b) if dtype in INTS else b
        compare = check.values if op == "floordiv" else check
        compare(op, a, b)
        compare(op, a, scalar)
        compare(op, scalar, b)
    a = abs(sample(2, 3))
    check.values(op, a[:, :1], a[:1])
    check.values(op, np.array(1.5, "float32"), 2)
    check.values(op, np.array(5, "float32" if op == "truediv" else "int32"), 2)
    check.values(op, sample(2, 0), sample(2, 1))
    if op not in ("floordiv", "mod", "pow"):
        special = floats(-INF, 0, 1, INF, NAN)
        check.values(op, special[:, None], special)
        check.values(op, special, -INF)
    if op not in ("truediv", "mul", "pow"):
        check(op, np.array([2**60 + 1, -(2**60) - 1]), 2**60)


def test_binary_with_ties(against: Against) -> None:
    for op in ("maximum", "minimum"):
        against("binary", binary).ties(op, floats(1, 2, 3), floats(1, 0, 3))


def test_binary_power_of_a_negative_base(against: Against) -> None:
    against("binary", binary)("pow", floats(-1.5, 0, 2), 2)


@pytest.mark.parametrize("op", [*LOGICAL_OPS, "equal", "not_equal"])
def test_binary_on_bools(against: Against, op: str) -> None:
    check, x = against("binary", binary), np.array([False, True])
    check(op, x, x[:, None])
    check(op, x, True)
    check(op, False, x)


def test_where(against: Against) -> None:
    check = against("where", lambda condition, a, b: np.where(condition, *as_arrays(a, b)))
    condition = np.array([[True, False, True], [False, False, True]])
    for dtype in DTYPES:
        a, scalar = sample(2, 3, dtype=dtype), True if dtype == "bool" else 0.1 if dtype in FLOATS else 7
        check(condition, a, sample(3, dtype=dtype))
        check(condition, a, scalar)
        check(condition[:, :1], scalar, a)
    check(condition, sample(), 0)
    check(np.array(False), sample(2, 3), sample(2, 1))
    check(condition[:, :0], sample(2, 0), 0.0)
    check(condition[0], floats(1, NAN, 2), floats(INF, 3, NAN))  # What is not selected must leave no trace.
    check.values(sample(64, 1, dtype="bool"), sample(64, 1024), -INF)  # Large arrays may take another path.


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation(against: Against, name: str) -> None:
    check = against("activation", in_float64(lambda name, x: ACTIVATION[name](x)))
    for x in (sample(2, 3), sample(2, 3, dtype="float64"), sample(2, 3, dtype="float16"), floats(-100, 100), sample(0)):
        check(name, abs(x) if name == "rsqrt" else x)
