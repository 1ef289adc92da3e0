"""Reducing, sorting, rearranging and indexing."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytest

from seqloom.backend import Backend
from seqloom.backend.primitives import REDUCE_OPS, SCATTER_OPS
from seqloom.testing.conformance.checks import Against
from seqloom.testing.conformance.samples import DTYPES, FLOATS, INF, INTS, NUMBERS, Values, floats, sample

TIES = np.array([[1, 3, 3, 0, 1, 3], [2, 2, 2, 2, 2, 2]])


def reduce(op: str, x: Values, axes: Sequence[int]) -> Any:
    if op in ("max", "min"):
        low, high = (-INF, INF) if x.dtype.kind == "f" else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        return getattr(x, op)(tuple(axes), initial=low if op == "max" else high)
    return getattr(x, op)(tuple(axes)).astype(x.dtype)


@pytest.mark.parametrize("op", REDUCE_OPS)
def test_reduce(against: Against, op: str) -> None:
    check = against("reduce", reduce)
    dtypes = ["bool"] if op in ("any", "all") else NUMBERS
    for dtype in dtypes:
        check(op, sample(2, 3, 2, dtype=dtype), [1])
        check.values(op, sample(2, 0, dtype=dtype), [1])
    for axes in ([0, 2], [2, 1], (0, 1, 2)):
        check(op, sample(2, 3, 2, dtype=dtypes[0]), axes)
    check.values(op, sample(0, 3, dtype=dtypes[0]), [1])
    if op in ("max", "min"):
        check.ties(op, TIES.astype("float32"), [1])
        check.values(op, floats([-INF, -INF], [INF, INF]), [1])


def test_argmax(against: Against) -> None:
    check = against("argmax", lambda x, axis: x.argmax(axis).astype("int64"))
    for dtype in NUMBERS:
        check(TIES.astype(dtype), 1)
    for axis in range(3):
        check(sample(2, 3, 4), axis)
    check(floats(-INF, -INF), 0)
    check(sample(0, 3), 1)


def test_cumsum(against: Against) -> None:
    check = against("cumsum", lambda x, axis: x.cumsum(axis, dtype=x.dtype))
    for dtype in NUMBERS:
        check(sample(2, 3, dtype=dtype), 1)
    check(sample(2, 3), 0)
    check(sample(2, 0), 1)


def test_top_k(against: Against) -> None:
    def top_k(x: Values, k: int) -> tuple[Values, Values]:
        indices = np.argsort(-x)[..., :k].astype("int64")
        return np.take_along_axis(x, indices, -1), indices

    check = against("top_k", top_k)
    for dtype in NUMBERS:
        check(sample(2, 5, dtype=dtype), 3)
    check(sample(4), 4)
    check(sample(2, 2, 3), 1)
    check.values(floats(1, -INF, INF), 3)
    check.values(sample(2, 5), 0)
    check.values(sample(0, 5), 2)


def test_top_k_with_ties(subject: Backend, device: str) -> None:
    """Equal values may come in any order, but each position only once."""
    x = np.where(TIES > 1, TIES, -INF).astype("float32")
    values, indices = map(subject.to_numpy, subject.top_k(subject.from_numpy(x, device), 5))
    np.testing.assert_array_equal(values, -np.sort(-x)[:, :5])
    np.testing.assert_array_equal(values, np.take_along_axis(x, indices, 1))
    assert all(len(set(row)) == 5 for row in indices), f"top_k({x}, 5) repeats an index: {indices}"


def test_argsort(against: Against) -> None:
    check = against("argsort", lambda x: x.argsort(kind="stable").astype("int64"))
    for dtype in NUMBERS:
        check(TIES.astype(dtype))
    check(sample(100, dtype="int32") % 3)  # Many sorts are stable on short rows only.
    check(floats(INF, 1, -INF))
    check(np.array([2**31 - 1, -(2**31), 0], "int32"))
    check(sample(2, 0))


def test_matmul(against: Against) -> None:
    check = against("matmul", np.matmul)
    for dtype in NUMBERS:
        check(sample(2, 3, dtype=dtype), sample(3, 4, dtype=dtype))
    check(sample(2, 1, 2, 3), sample(1, 2, 3, 1))
    check(sample(2, 2, 3), sample(3, 4))
    check(sample(2, 0), sample(0, 3))
    check(sample(0, 2, 3), sample(1, 3, 4))


def test_reshape(against: Against) -> None:
    check = against("reshape", np.reshape)
    for dtype in DTYPES:
        check(sample(2, 3, dtype=dtype), (3, 1, 2))
    check(sample(1, 1), ())
    check(sample(), [1])
    check(sample(2, 0), [0, 5])


def test_transpose(against: Against) -> None:
    check = against("transpose", np.transpose)
    for dtype in DTYPES:
        check(sample(2, 3, 2, dtype=dtype), (1, 2, 0))
    check(sample(2, 0), [1, 0])
    check(sample(2, 1, 2, 1, 2, 2), (5, 3, 1, 4, 2, 0))


def test_broadcast_to(against: Against) -> None:
    check = against("broadcast_to", np.broadcast_to)
    for dtype in DTYPES:
        check(sample(1, 3, 1, dtype=dtype), (2, 3, 2))
    check(sample(2, 1), [2, 0])
    check(sample(), ())


def test_concat(against: Against) -> None:
    check = against("concat", np.concatenate)
    for dtype in DTYPES:
        check([sample(2, size, dtype=dtype) for size in (3, 0, 1)], 1)
    check([sample(2, 3), sample(1, 3)], 0)
    check([sample(0, 3), sample(0, 1)], 1)
    check([sample(2)], 0)


def test_slice(against: Against) -> None:
    check = against(
        "slice", lambda x, axis, start, stop, step=1: x.take(np.arange(x.shape[axis])[start:stop:step], axis)
    )
    for dtype in DTYPES:
        check(sample(2, 5, dtype=dtype), 1, 1, 4)
    for start, stop, step in [(0, 5, 2), (1, 9, 3), (2, 2, 1), (4, 2, 1), (7, 9, 1)]:
        check(sample(2, 5), 1, start, stop, step)
    check(sample(2, 5), 0, 1, 2)


def test_expand_axes(against: Against) -> None:
    check = against("expand_axes", np.expand_dims)
    for axes in ([0], [3, 1], (0, 1, 4), []):
        check(sample(2, 3), axes)
    check(sample(dtype="bool"), [0])
    check(sample(0, dtype="int32"), [1])


def test_split(against: Against) -> None:
    check = against("split", lambda x, sizes, axis: np.split(x, np.cumsum(sizes)[:-1], axis))
    for dtype in DTYPES:
        check(sample(2, 5, dtype=dtype), [2, 0, 3], 1)
    check(sample(2, 5), [2], 0)
    check(sample(0, 5), (1, 4), 1)


def test_pad(against: Against) -> None:
    def pad(x: Values, axis: int, before: int, after: int, value: float = 0) -> Values:
        return np.pad(x, [(before, after) if i == axis else (0, 0) for i in range(x.ndim)], constant_values=value)

    check = against("pad", pad)
    for dtype in DTYPES:
        check(sample(2, 3, dtype=dtype), 1, 2, 1, True if dtype == "bool" else 0.1 if dtype in FLOATS else -1)
    check(sample(2, 3), 0, 0, 1)
    check(sample(2, 3), 0, 0, 0)
    check(sample(2, 0), 1, 1, 1, 5)
    check(sample(0, 2), 1, 1, 1, 5)
    check.values(sample(2), 0, 1, 0, -INF)
    check(sample(2, dtype="int64"), 0, 1, 0, 2**62 + 1)


def test_take(against: Against) -> None:
    check = against("take", np.take)
    for dtype, index_dtype in zip(DTYPES, itertools.cycle(INTS)):
        check(sample(2, 3, dtype=dtype), np.array([2, 0, 2, 2], index_dtype), 1)
    check(sample(2, 3), np.array([1, 1]), 0)
    check(sample(2, 3), np.array([], "int32"), 0)
    check(sample(0, 3), np.array([], "int64"), 0)
    check(sample(0, 3), np.array([1, 1]), 1)


def test_take_along(against: Against) -> None:
    check = against("take_along", np.take_along_axis)
    for dtype, index_dtype in zip(DTYPES, itertools.cycle(INTS)):
        check(sample(2, 3, dtype=dtype), sample(2, 4, dtype=index_dtype) % 3, 1)
    for axis, shape in [(0, (3, 3, 2)), (1, (2, 4, 1)), (1, (1, 2, 2)), (2, (2, 1, 3)), (1, (2, 0, 2))]:
        check(sample(2, 3, 2), sample(*shape, dtype="int32") % 2, axis)
    check(sample(0, 3), np.array([[1, 2]]), 1)


def test_embedding(against: Against) -> None:
    check = against("embedding", lambda table, indices: table[indices])
    for dtype, index_dtype in zip(DTYPES, itertools.cycle(INTS)):
        check(sample(3, 2, dtype=dtype), sample(2, 3, dtype=index_dtype) % 3)
    check(sample(3, 2), np.array(1))
    check(sample(3, 2), np.zeros((2, 0), "int32"))


@pytest.mark.parametrize("op", SCATTER_OPS)
def test_scatter(against: Against, op: str) -> None:
    def scatter(op: str, x: Values, indices: Values, size: int) -> Values:
        return np.array([reduce(op, x[indices == row], [0]) for row in range(size)], x.dtype).reshape(
            size, *x.shape[1:]
        )

    check = against("scatter", scatter)
    for dtype, index_dtype in zip(NUMBERS, itertools.cycle(INTS)):
        check(op, sample(5, 2, dtype=dtype), np.array([2, 0, 2, 1, 0], index_dtype), 3)
    check(op, sample(3), np.array([1, 0, 1]), 2)
    check(op, sample(2, 0), np.array([1, 0]), 2)
    check(op, sample(0, 2), np.array([], "int64"), 0)
    if op == "sum":
        check(op, sample(2, 2, 2), np.array([3, 1]), 5)
        check(op, sample(0, 2), np.array([], "int64"), 2)
        check(op, np.array([True, False, True]), np.array([3, 1, 0]), 5)  # This is how a packed mask is unpacked.
    else:
        check.ties(op, floats(0, 0, 2, 2), np.array([0, 0, 1, 1]), 2)


def test_nonzero(against: Against) -> None:
    check = against("nonzero", lambda mask: np.flatnonzero(mask).astype("int64"))
    for mask in (sample(9, dtype="bool"), np.zeros(3, bool), np.ones(1, bool), np.ones(0, bool)):
        check(mask)
