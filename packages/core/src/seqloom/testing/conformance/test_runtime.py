"""What is not a function of arrays alone: random numbers, parameters, devices and control flow."""

import numpy as np
import pytest

from seqloom.backend import Array, Backend, get_backend
from seqloom.errors import BackendError
from seqloom.testing.conformance.checks import Against, assert_holds, overrides
from seqloom.testing.conformance.samples import FLOATS, floats, sample
from seqloom.training import Trainer


def draw(backend: Backend, device: str) -> list[float]:
    return list(backend.to_numpy(backend.random("uniform", [8], "float32", device)))


@pytest.mark.parametrize("dtype", [*FLOATS, "float16"])
def test_random(subject: Backend, device: str, dtype: str) -> None:
    uniform, normal = (
        subject.to_numpy(subject.random(kind, (200, 200), dtype, device)) for kind in ("uniform", "normal")
    )
    assert (uniform.dtype.name, uniform.shape) == (normal.dtype.name, normal.shape) == (dtype, (200, 200))
    assert uniform.min() >= 0 and uniform.max() < 1
    quantiles = [0.1, 0.5, 0.9]
    np.testing.assert_allclose(np.quantile(uniform.astype(float), quantiles), quantiles, atol=0.02)
    np.testing.assert_allclose(np.quantile(normal.astype(float), quantiles), [-1.2816, 0, 1.2816], atol=0.05)
    for shape in [(), (2, 0)]:
        assert subject.shape(subject.random("normal", shape, dtype, device)) == shape


def test_set_random_seed(subject: Backend, device: str) -> None:
    runs = []
    for seed in (0, 2**63 - 1, 0):
        subject.set_random_seed(seed)
        runs.append((draw(subject, device), draw(subject, device)))
    assert runs[0] == runs[2] != runs[1]
    assert runs[0][0] != runs[0][1], "the stream does not advance"


def test_get_random_state(subject: Backend, device: str) -> None:
    draw(subject, device)
    state = subject.get_random_state()
    assert all(isinstance(key, str) and isinstance(value, bytes) for key, value in state.items())
    assert subject.get_random_state() == state
    draw(subject, device)
    assert subject.get_random_state() != state


def test_set_random_state(subject: Backend, device: str) -> None:
    draw(subject, device)
    state, expected = subject.get_random_state(), draw(subject, device)
    subject.set_random_seed(5)
    subject.set_random_state(state)
    assert draw(subject, device) == expected


def test_parameter(subject: Backend, device: str) -> None:
    for values, trainable in [(sample(2, 2), True), (sample(), False), (sample(2, dtype="int64"), False)]:
        parameter = subject.parameter(subject.from_numpy(values.copy(), device), trainable)
        assert isinstance(parameter, subject.array_types)
        assert (subject.dtype(parameter), subject.shape(parameter)) == (values.dtype.name, values.shape)
        assert_holds(subject, subject.binary("add", parameter, parameter), np.asarray(values + values))


def test_assign(subject: Backend, device: str) -> None:
    for trainable in (True, False):
        parameter = subject.parameter(subject.from_numpy(floats(1, 2), device), trainable)
        first = subject.from_numpy(floats(3, 4), device)
        parameter = subject.assign(parameter, first)
        assert_holds(subject, parameter, floats(3, 4))
        assert_holds(subject, subject.assign(parameter, subject.from_numpy(floats(5, 6), device)), floats(5, 6))
        assert_holds(subject, first, floats(3, 4))


def test_set_trainable(subject: Backend, device: str) -> None:
    """That a frozen parameter stays as it is in training is tested with the trainer."""
    parameter = subject.parameter(subject.from_numpy(floats(1, 2), device), True)
    for trainable in (False, True):
        parameter = subject.set_trainable(parameter, trainable)
        assert_holds(subject, parameter, floats(1, 2))


def test_trainer_class(subject: Backend) -> None:
    trainer_class = subject.trainer_class()
    assert trainer_class is None or (issubclass(trainer_class, Trainer) and not trainer_class.__abstractmethods__)


def test_mixed_precision(subject: Backend, device: str) -> None:
    x = subject.from_numpy(floats([1, 2], [3, 4]), device)
    if not overrides(subject, "mixed_precision"):
        with pytest.raises(BackendError, match="no mixed precision"), subject.mixed_precision("bfloat16"):
            pass
        return
    with subject.mixed_precision("bfloat16"):
        low = subject.matmul(x, x)
        with subject.mixed_precision(None):
            full = subject.matmul(x, x)
    assert [subject.dtype(y) for y in (low, full, subject.matmul(x, x))] == ["bfloat16", "float32", "float32"]
    np.testing.assert_array_equal(subject.to_numpy(low), [[7, 10], [15, 22]])


def test_sum_over_processes(against: Against) -> None:
    """In one process."""
    against("sum_over_processes", lambda x: x)(sample(2, 3))


def test_device(subject: Backend, device: str) -> None:
    for place in {"cpu", device}:
        made = (
            subject.from_numpy(sample(2), place),
            subject.full([2], 0, "float32", place),
            subject.arange(2, "float32", place),
        )
        for x in (*made, subject.random("normal", [2], "float32", place)):
            assert subject.device(x).startswith(place)
            assert subject.device(subject.full([2], 0, "float32", subject.device(x))) == subject.device(x)


def test_to_device(subject: Backend, device: str) -> None:
    x = subject.from_numpy(floats(1, 2), "cpu")
    for target, expected in [(device, device), (None, device), ("cpu", "cpu")]:
        x = subject.to_device(x, target)
        assert subject.device(x).startswith(expected)
        assert_holds(subject, x, floats(1, 2))


def test_is_tracing(subject: Backend) -> None:
    assert subject.is_tracing() is False


def test_may_be_mistake(subject: Backend) -> None:
    assert subject.may_be_mistake(TypeError())
    assert not any(map(subject.may_be_mistake, [MemoryError(), Exception()]))


def test_host_values(subject: Backend) -> None:
    sizes = np.array([3, 0], "int32")
    np.testing.assert_array_equal(subject.host_values(subject.from_numpy(sizes, "cpu")), sizes, strict=True)


def test_host_view(subject: Backend) -> None:
    values = sample(2, 3)
    view = subject.host_view(subject.from_numpy(values, "cpu"))
    assert view is None or (np.shares_memory(view, values) and np.array_equal(view, values))

    def total(arrays: list[Array]) -> Array:
        assert subject.host_view(arrays[0]) is None, "A view would cut the gradient."
        return subject.reduce("sum", arrays[0], [0, 1])

    if overrides(subject, "gradients"):
        subject.gradients(total, [subject.from_numpy(values, "cpu")])


def test_scope(subject: Backend) -> None:
    assert len({subject.scope(), subject.scope()}) == 1


def test_packing_pays(subject: Backend, device: str) -> None:
    assert isinstance(subject.packing_pays(subject.from_numpy(sample(2, 3), device)), bool)


def test_as_size(subject: Backend, device: str) -> None:
    size = subject.as_size(subject.reduce("max", subject.from_numpy(np.array([1, 3], "int32"), "cpu"), [0]))
    assert_holds(subject, subject.arange(size, "int32", device), np.arange(3, dtype="int32"))
    assert_holds(subject, subject.full([size + 1], size, "int64", device), np.full(4, 3, "int64"))


def test_larger_size(subject: Backend) -> None:
    assert (subject.larger_size(2, 3), subject.larger_size(0, -1)) == (3, 0)


def test_room_for(subject: Backend) -> None:
    assert [subject.room_for(rows) for rows in (0, 5)] == [0, 5]  # Only a tracer may add filler.


def test_cond(subject: Backend, device: str) -> None:
    x = subject.from_numpy(floats(1, 2), device)
    for condition, expected in [(True, floats(1, 2)), (False, floats(-1, -2))]:
        (y,) = subject.cond(subject.full((), condition, "bool", device), lambda: [x], lambda: [subject.unary("neg", x)])
        assert_holds(subject, y, expected)


def test_while_loop(subject: Backend, device: str) -> None:
    def grow(state: list[Array]) -> list[Array]:
        return [state[0] + 1, subject.concat([state[1], subject.binary("mul", state[1], 2.0)], 0)]

    for first, expected in [(0, floats(1, 2, 2, 4)), (2, floats(1))]:
        start = [subject.full((), first, "int32", device), subject.from_numpy(floats(1), device)]
        count, values = subject.while_loop(lambda state: subject.binary("less", state[0], 2), grow, start)
        assert subject.to_numpy(count) == 2
        assert_holds(subject, values, expected)


def test_the_name_leads_to_the_backend(subject: Backend) -> None:
    assert get_backend(subject.name) is subject
