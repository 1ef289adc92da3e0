"""Computing, stopping and changing gradients. The gradient of each primitive is checked with that primitive."""

import numpy as np
import pytest

from seqloom.backend import Array, Backend
from seqloom.errors import BackendError
from seqloom.testing.conformance.checks import Against, assert_holds, has_gradients, overrides
from seqloom.testing.conformance.samples import floats, sample


def test_gradients(subject: Backend, device: str) -> None:
    def function(xs: list[Array]) -> Array:
        return subject.reduce("sum", subject.binary("mul", xs[0], subject.binary("mul", xs[0], xs[1])), [0])

    x, unused = floats(1, -2, 3), sample(2, 2, dtype="float64")
    raw = subject.from_numpy(x, device)
    arrays = [raw, raw, subject.from_numpy(unused, device)]  # The same array twice stands for two variables.
    if not has_gradients(subject):
        with pytest.raises(BackendError, match=f"{subject.name!r} cannot compute gradients"):
            subject.gradients(function, arrays)
        return
    for gradient, expected in zip(subject.gradients(function, arrays), [2 * x * x, x * x, 0 * unused], strict=True):
        assert_holds(subject, gradient, expected)
    (of_constant,) = subject.gradients(lambda xs: subject.full((), 1.0, "float32", device), [raw])
    assert_holds(subject, of_constant, 0 * x)


def test_stop_gradient(against: Against) -> None:
    x = sample(2, 3)
    against("stop_gradient", lambda _: x)(x)
    against("stop_gradient", lambda labels: labels)(sample(2, dtype="int32"))


def test_recording_gradients(subject: Backend, device: str) -> None:
    def function(xs: list[Array]) -> Array:
        with subject.recording_gradients():
            return subject.reduce("sum", subject.binary("mul", xs[0], 3.0), [0])

    x = subject.from_numpy(floats(1, 2), device)
    assert subject.to_numpy(function([x])) == 9
    if has_gradients(subject):
        assert_holds(subject, subject.gradients(function, [x])[0], floats(3, 3))


def test_inference(subject: Backend, device: str) -> None:
    def function(xs: list[Array]) -> Array:
        with subject.inference():
            assert_holds(subject, subject.binary("mul", x, 2.0), floats(2, 4))
        return subject.reduce("sum", subject.binary("mul", xs[0], 3.0), [0])

    x = subject.from_numpy(floats(1, 2), device)
    assert subject.to_numpy(function([x])) == 9
    if has_gradients(subject):
        assert_holds(subject, subject.gradients(function, [x])[0], floats(3, 3))


def test_map_gradient(subject: Backend, device: str) -> None:
    def function(xs: list[Array]) -> Array:
        mapped = subject.map_gradient(xs[0], lambda gradient: subject.binary("mul", gradient, -3.0))
        return subject.reduce("sum", subject.binary("mul", mapped, xs[0]), [0])

    x = subject.from_numpy(floats(1, 2), device)
    if subject.trainer_class() and not overrides(subject, "map_gradient"):
        with pytest.raises(BackendError, match="cannot change gradients"):
            function([x])
        return
    assert subject.to_numpy(function([x])) == 5
    if overrides(subject, "map_gradient"):  # Of the two paths from x, only one is changed.
        assert_holds(subject, subject.gradients(function, [x])[0], floats(1 - 3, 2 - 6))


def test_start_recording(subject: Backend, device: str) -> None:
    x = subject.from_numpy(floats(1, 2), device)
    subject.start_recording(x)
    assert_holds(subject, subject.binary("mul", x, x), floats(1, 4))


def test_recorded_gradient(subject: Backend, device: str) -> None:
    x, other = (subject.from_numpy(floats(1, 2), device) for _ in range(2))
    recording = subject.start_recording(x)
    y, unrelated = (subject.reduce("sum", subject.binary("mul", z, z), [0]) for z in (x, other))
    if not overrides(subject, "recorded_gradient"):
        with pytest.raises(BackendError, match=subject.name):
            subject.recorded_gradient(y, x, recording)
        return
    for _ in range(2):
        assert_holds(subject, subject.recorded_gradient(y, x, recording), floats(2, 4))
    assert subject.recorded_gradient(unrelated, x, recording) is None
    assert subject.recorded_gradient(unrelated, other, None) is None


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
