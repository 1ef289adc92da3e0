"""Making, inspecting and converting arrays."""

import itertools

import numpy as np

from seqloom.backend import Backend, backend_of
from seqloom.testing.conformance.checks import Against
from seqloom.testing.conformance.samples import DTYPES, INF, NUMBERS, floats, sample

STORED_DTYPES = (*DTYPES, "int8", "int16", "uint8", "float16")
SHAPES = [(), (3,), (2, 0), (2, 1, 3)]


def test_dtype(subject: Backend, device: str) -> None:
    assert [subject.dtype(subject.from_numpy(np.ones(2, dtype), device)) for dtype in STORED_DTYPES] == [*STORED_DTYPES]


def test_shape(subject: Backend, device: str) -> None:
    for shape in SHAPES:
        actual = subject.shape(subject.from_numpy(sample(*shape), device))
        assert actual == shape and type(actual) is tuple and all(type(size) is int for size in actual)


def test_to_numpy(subject: Backend, device: str) -> None:
    for dtype, shape in itertools.product(STORED_DTYPES, SHAPES):
        values = sample(*shape, dtype=dtype)
        back = subject.to_numpy(subject.from_numpy(values.copy(), device))
        assert isinstance(back, np.ndarray), f"to_numpy gives a {type(back).__name__} for the shape {shape}"
        np.testing.assert_array_equal(back, values, strict=True)


def test_from_numpy(subject: Backend, device: str) -> None:
    values = sample(3, 4)
    read_only = np.broadcast_to(values[0], (2, 4))
    for view in (values, values.T, values[::-1], values[:, ::2], read_only, np.array([2**62 + 1])):
        raw = subject.from_numpy(view, device)
        assert backend_of(raw) is subject, "array_types and the plugin's array_modules must lead to the backend"
        np.testing.assert_array_equal(subject.to_numpy(raw), view, strict=True)


def test_integer_arrays_have_operators(subject: Backend, device: str) -> None:
    values = sample(5, dtype="int32")
    x = subject.from_numpy(values, device)
    np.testing.assert_array_equal(subject.to_numpy((2 * x + x * x - 7) // 2), (2 * values + values**2 - 7) // 2)
    assert subject.dtype(x + 1) == "int32" and x.dtype == (x + 1).dtype


def test_full(against: Against, device: str) -> None:
    check = against("full", lambda shape, value, dtype, device: np.full(shape, value, dtype))
    for dtype, value in itertools.product(DTYPES, (0, 1, True)):
        check((2, 3), value, dtype, device)
    for shape in SHAPES:
        check(shape, -INF, "float32", device)
    check([2], 0.1, "float64", device)
    check([2], 2**62 + 1, "int64", device)


def test_arange(against: Against, device: str) -> None:
    check = against("arange", lambda size, dtype, device: np.arange(size, dtype=dtype))
    for dtype, size in itertools.product(NUMBERS, (0, 5)):
        check(size, dtype, device)


def test_cast(against: Against) -> None:
    check = against("cast", lambda x, dtype: x.astype(dtype))
    for source, target in itertools.product([*DTYPES, "float16"], repeat=2):
        check.values(floats(-2.7, -0.5, 0, 0.5, 1, 2.7).astype(source), target)
    check(sample(2, 3), "float64")
    check.values(np.array([0, 200], "uint8"), "int32")
