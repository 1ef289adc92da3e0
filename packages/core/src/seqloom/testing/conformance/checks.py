"""Comparing a backend's method with a reference in NumPy."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from seqloom.backend import Array, Backend
from seqloom.testing.conformance.samples import OnHost, Values, sample
from seqloom.util import map_structure

Reference: TypeAlias = Callable[..., Any]
Against: TypeAlias = Callable[[str, Reference], "Check"]

_TOLERANCES = {"float16": 2e-2, "float32": 3e-5, "float64": 1e-9, "complex64": 3e-5, "complex128": 1e-9}
_TF32_TOLERANCE = 2e-2
"""GPUs may multiply float32 matrices with the mantissa of float16."""
_STEP = 1e-6


def overrides(backend: Backend, method: str) -> bool:
    """Whether the backend has its own version of an optional method."""
    return getattr(type(backend), method) is not getattr(Backend, method)


def has_gradients(backend: Backend) -> bool:
    """Whether the backend implements ``gradients``, or has to because it trains."""
    return overrides(backend, "gradients") or backend.trainer_class() is not None


def assert_holds(backend: Backend, raw: Array, expected: Values) -> None:
    """Compare exactly, with shape and dtype."""
    np.testing.assert_array_equal(backend.to_numpy(raw), expected, strict=True)


def in_float64(reference: Reference) -> Reference:
    """Make a reference compute in float64, and round its results to the dtype of its first float argument."""

    @functools.wraps(reference)
    def widened(*args: Any, **kwargs: Any) -> Any:
        dtype = next(filter(_is_float, _arrays_in(args))).dtype
        args, kwargs = _map(lambda x: x.astype("float64") if _is_float(x) else x, (args, kwargs))
        return [np.asarray(y, dtype) for y in _as_list(reference(*args, **kwargs))]

    return widened


@dataclass(frozen=True)
class Check:
    """Calls a method and its reference with the same arguments. NumPy arrays among them are put on the backend."""

    backend: Backend
    device: str
    method: str
    reference: Reference

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        """Compare the results, and for float32 arguments also the gradients, with finite differences."""
        __tracebackhide__ = True
        self.values(*args, **kwargs)
        call = _Call(self.method, args, kwargs)
        if has_gradients(self.backend) and {x.dtype.name for x in call.floats} == {"float32"}:
            self._gradients(call)

    def values(self, *args: Any, **kwargs: Any) -> None:
        """Compare only the results, for arguments at which there is no derivative."""
        __tracebackhide__ = True
        call = _Call(self.method, args, kwargs)
        expected = self._expected(call)
        with self._explaining(call, expected):
            arrays = [self._put(x) for x in call.arrays]
            self._compare("result", self._actual(call, arrays), expected)
            self._compare("argument, after the call,", arrays, call.arrays)

    def ties(self, *args: Any, **kwargs: Any) -> None:
        """Compare the results. Equal values may share a gradient in any way, but must neither lose nor double it."""
        __tracebackhide__ = True
        self.values(*args, **kwargs)
        call = _Call(self.method, args, kwargs)
        if has_gradients(self.backend) and call.floats:
            (result,) = self._expected(call)
            with self._explaining(call, [result]):
                gradients = self._differentiate(call, {0: np.ones_like(result)})
                total = sum(self.backend.to_numpy(gradient).sum() for gradient in gradients)
                assert np.isclose(total, result.size), f"The gradients add up to {total}, not to {result.size}."

    def _gradients(self, call: "_Call") -> None:
        __tracebackhide__ = True
        results = self._expected(call)
        weights = {i: sample(*y.shape, seed=i + 7).astype(y.dtype) for i, y in enumerate(results) if _is_float(y)}
        if not weights:
            return

        def objective(floats: Sequence[Values]) -> float:
            results = self._expected(call.with_arrays(call.arrays_with(floats, others=np.asarray)))
            return sum(float((results[i] * weight).sum()) for i, weight in weights.items())

        expected = [slope.astype("float32") for slope in finite_differences(objective, call.floats)]
        what = f"gradients, with the results weighted by {_show(list(weights.values()))}"
        with self._explaining(call, expected, what):
            self._compare("gradient", self._differentiate(call, weights), expected, slack=10)

    def _differentiate(self, call: "_Call", weights: dict[int, Values]) -> list[Array]:
        backend = self.backend

        def total(x: Array) -> Array:
            axes = list(range(len(backend.shape(x))))
            return backend.reduce("sum", x, axes) if axes else x

        def objective(floats: list[Array]) -> Array:
            results = self._actual(call, call.arrays_with(floats, others=self._put))
            terms = [total(backend.binary("mul", results[i], self._put(weight))) for i, weight in weights.items()]
            return functools.reduce(functools.partial(backend.binary, "add"), terms)

        return backend.gradients(objective, [self._put(x) for x in call.floats])

    def _put(self, values: Values) -> Array:
        return self.backend.from_numpy(np.array(values), "cpu" if isinstance(values, OnHost) else self.device)

    def _actual(self, call: "_Call", arrays: Sequence[Array]) -> list[Array]:
        return _as_list(call.with_arrays(arrays).run(getattr(self.backend, self.method)))

    def _expected(self, call: "_Call") -> list[Values]:
        with np.errstate(all="ignore"):
            return [np.asarray(y) for y in _as_list(call.run(self.reference))]

    def _compare(self, what: str, actual: Sequence[Array], expected: Sequence[Values], slack: float = 1) -> None:
        __tracebackhide__ = True
        backend = self.backend
        assert len(actual) == len(expected), f"There are {len(actual)} {what}s."
        for number, (raw, wanted) in enumerate(zip(actual, expected, strict=True)):
            subject = f"The {what} at position {number}" if len(actual) > 1 else f"The {what}"
            assert isinstance(raw, backend.array_types), f"{subject} is a {type(raw).__name__}."
            dtype, got = backend.dtype(raw), backend.to_numpy(raw)
            tolerance = slack * _TOLERANCES.get(dtype, 0)
            if dtype in ("float32", "complex64") and self.device != "cpu":
                tolerance = _TF32_TOLERANCE
            if dtype != wanted.dtype.name or got.shape != wanted.shape or not _close(got, wanted, tolerance):
                raise AssertionError(f"{subject} is {_show(got)}")

    @contextmanager
    def _explaining(self, call: "_Call", expected: Sequence[Values], what: str = "result") -> Iterator[None]:
        __tracebackhide__ = True
        try:
            yield
        except Exception as error:
            error.add_note(f"Call: {self.backend.name}.{call}\nExpected {what}: {', '.join(map(_show, expected))}")
            raise


@dataclass(frozen=True)
class _Call:
    """A method's name and arguments. The arrays among them, however nested, are counted in one flat list."""

    method: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __str__(self) -> str:
        arguments = [*map(_show, self.args), *(f"{name}={_show(value)}" for name, value in self.kwargs.items())]
        return f"{self.method}({', '.join(arguments)})"

    @functools.cached_property
    def arrays(self) -> list[Values]:
        return _arrays_in((self.args, self.kwargs))

    @property
    def floats(self) -> list[Values]:
        return [x for x in self.arrays if _is_float(x)]

    def arrays_with(self, floats: Sequence[Any], others: Callable[[Values], Any]) -> list[Any]:
        """``arrays``, with the floats replaced and the others converted."""
        remaining = iter(floats)
        return [next(remaining) if _is_float(x) else others(x) for x in self.arrays]

    def with_arrays(self, arrays: Sequence[Any]) -> "_Call":
        remaining = iter(arrays)
        return _Call(self.method, *_map(lambda _: next(remaining), (self.args, self.kwargs)))

    def run(self, function: Callable[..., Any]) -> Any:
        return function(*self.args, **self.kwargs)


def finite_differences(function: Callable[[Sequence[Values]], float], point: Sequence[Values]) -> list[Values]:
    """The central differences of ``function`` for each element of these arrays, in float64."""
    point = [x.astype("float64") for x in point]
    slopes = [np.zeros(x.shape) for x in point]
    for x, slope in zip(point, slopes, strict=True):
        for index in np.ndindex(x.shape):
            centre = x[index]
            for sign in (1, -1):
                x[index] = centre + sign * _STEP
                slope[index] += sign * function(point) / (2 * _STEP)
            x[index] = centre
    return slopes


def _close(actual: Values, expected: Values, tolerance: float) -> bool:
    if not tolerance:  # allclose would round large integers.
        return np.array_equal(actual, expected)
    return np.allclose(actual, expected, tolerance, tolerance, equal_nan=True)


def _map(function: Callable[[Values], Any], value: Any) -> Any:
    """Replace the arrays in nested lists, tuples and dicts."""
    return map_structure(lambda leaf: function(leaf) if isinstance(leaf, np.ndarray) else leaf, value)


def _arrays_in(value: Any) -> list[Values]:
    arrays: list[Values] = []
    _map(arrays.append, value)
    return arrays


def _as_list(result: Any) -> list[Any]:
    return list(result) if isinstance(result, list | tuple) else [result]


def _is_float(x: Values) -> bool:
    return x.dtype.kind == "f"


def _show(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_show, value))}]"
    if isinstance(value, np.ndarray):
        text = np.array2string(value, separator=", ", precision=6)
        return f"{value.dtype}{list(value.shape)} {' '.join(text.split())}"
    return repr(value)
