"""Short training runs through the trainer contract, against the same runs in NumPy."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pytest

import seqloom as sl
from seqloom.testing.conformance.samples import Values, floats, sample
from seqloom.training import (
    Feed,
    OptimizerSpec,
    ProcessGroup,
    Progress,
    Step,
    StepInfo,
    Trainer,
    TrainerOptions,
    UpdateRule,
)

RATE = 0.1
START = floats(0.5, -0.25, 0.125)
"""Two weights and the bias."""


class Line(sl.Module):
    """A linear function of each frame, which also counts its training steps."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = sl.Parameter([sl.Dim(2, name="features")], initial=START[:2])
        self.bias = sl.Parameter([], initial=float(START[2]))
        self.steps = sl.Parameter([], auxiliary=True)

    def __call__(self, x: sl.Tensor) -> sl.Tensor:
        if sl.get_run_ctx().train_flag:
            self.steps.assign_add(1.0)
        return sl.matmul(x, self.weight, reduce=self.weight.dims[0]) + self.bias


def make_feed(*lengths: int) -> Feed:
    """Random frames and targets. The padding is random too, and must not count."""
    shape = len(lengths), max(lengths)
    data = {"x": sample(*shape, 2), "y": sample(*shape), "seq_tag": np.arange(len(lengths)).astype(str)}
    return Feed(data, dict.fromkeys("xy", np.array(lengths, "int32")))


FEEDS = [make_feed(3, 5), make_feed(2, 4, 1), make_feed(4)]


class Run:
    """Fits a :class:`Line` by the mean squared error of the frames."""

    def __init__(self, backend_name: str, device: str, optimizer: Any, frozen: tuple[str, ...] = ()) -> None:
        backend = sl.get_backend(backend_name)
        trainer_class = backend.trainer_class()
        assert trainer_class is not None
        self.trainer: Trainer = trainer_class(backend, TrainerOptions(device=device), ProcessGroup())
        self.trainer.build(Line, seed=1)
        self.trainer.freeze(frozen)
        self.trainer.start_training(UpdateRule(optimizer=OptimizerSpec.parse(optimizer)))
        self.trainer.set_learning_rate(RATE)
        frames, features = [sl.batch_dim, sl.Dim(None, name="time")], self.trainer.model.weight.dims[0]
        x, y = sl.Tensor("x", [*frames, features], "float32"), sl.Tensor("y", frames, "float32")
        self.inputs = sl.TensorDict([x, y, sl.Tensor("seq_tag", [sl.batch_dim], "string")])
        self.step = Step(self._mark_loss, self.inputs)

    def _mark_loss(self, data: sl.TensorDict) -> None:
        sl.square(self.trainer.model(data["x"]) - data["y"]).mark_as_loss("squares", use_normalized_loss=True)

    def add(self, feed: Feed, *, count: int | None = None, last: bool = True) -> None:
        info, counts = StepInfo(epoch=1, step=0, seed=1, train_flag=True), {"squares": count} if count else None
        self.scores = self.trainer.train_step(self.step, feed, info, counts=counts, update_follows=last)

    def fit(self, *feeds: Feed) -> None:
        for feed in feeds:
            self.add(feed)
            self.trainer.update(seed=1)

    @property
    def theta(self) -> Values:
        weights = self.trainer.get_weights()
        return np.append(weights["weight"], weights["bias"])


Start: TypeAlias = Callable[..., Run]


@pytest.fixture
def start(training_backend: str, device: str) -> Start:
    return lambda optimizer="sgd", **options: Run(training_backend, device, optimizer, **options)


def errors(theta: Values, feed: Feed) -> tuple[Values, Values]:
    """The error at each real frame, and these frames with a column of ones."""
    real = np.arange(feed.data["y"].shape[1]) < feed.lengths["y"][:, None]
    x = np.column_stack([feed.data["x"][real], np.ones(real.sum())])
    return x @ theta - feed.data["y"][real], x


def gradient(theta: Values, feed: Feed) -> Any:
    error, x = errors(theta, feed)
    return 2 * error @ x / len(error)


def assert_close(actual: Any, expected: Any) -> None:
    tolerance = 1e-5 if sl.get_default_device() == "cpu" else 2e-3
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def test_sgd_with_momentum_and_a_changing_rate(start: Start) -> None:
    run, theta, velocity = start({"class": "sgd", "momentum": 0.5}), START, 0
    for feed, rate in zip(FEEDS, [0.1, 0.05, 0.2], strict=True):
        run.trainer.set_learning_rate(rate)
        run.fit(feed)
        error, _ = errors(theta, feed)
        ((name, kind, total, count),) = run.scores
        assert (name, kind, count) == ("squares", "loss", len(error))
        assert_close(total, error @ error)
        velocity = 0.5 * velocity + gradient(theta, feed)
        theta = theta - rate * velocity
        assert_close(run.theta, theta)


@pytest.mark.parametrize("decay", [0, 0.5])
def test_adam_and_adamw(start: Start, decay: float) -> None:
    run = start({"class": "adamw", "weight_decay": decay, "eps": 0.01} if decay else {"class": "adam", "eps": 0.01})
    run.fit(*FEEDS)
    theta, mean, power = START, 0, 0
    for step, feed in enumerate(FEEDS, 1):
        slope = gradient(theta, feed)
        mean, power = 0.9 * mean + 0.1 * slope, 0.999 * power + 0.001 * slope**2
        direction = mean / (1 - 0.9**step) / (np.sqrt(power / (1 - 0.999**step)) + 0.01)
        theta = theta - RATE * (direction + decay * theta * [1, 1, 0])  # A bias does not decay.
    assert_close(run.theta, theta)


def test_the_parts_of_a_batch_add_up(start: Start) -> None:
    run, feed = start(), FEEDS[1]
    run.add(feed.select([0, 2]), count=7, last=False)
    run.add(feed.select([1]), count=7)
    run.trainer.update(seed=1)
    assert_close(run.theta, START - RATE * gradient(START, feed))


def test_the_end_of_an_epoch_drops_pending_gradients(start: Start) -> None:
    run = start()
    run.add(FEEDS[0], last=False)
    run.trainer.end_epoch()
    run.fit(FEEDS[1])
    assert_close(run.theta, START - RATE * gradient(START, FEEDS[1]))


def test_a_frozen_weight_stays(start: Start) -> None:
    run = start(frozen=("bias",))
    run.fit(FEEDS[0])
    assert_close(run.theta, START - RATE * gradient(START, FEEDS[0]) * [1, 1, 0])


def test_a_step_can_assign_to_an_auxiliary_parameter(start: Start) -> None:
    run = start()
    run.fit(*FEEDS)
    assert run.trainer.get_weights()["steps"] == len(FEEDS)


def test_evaluating_and_forwarding_change_nothing(start: Start) -> None:
    run, feed, info = start(), FEEDS[0], StepInfo(epoch=1, step=0, seed=1)
    error, x = errors(START, feed)
    ((_, _, total, count),) = run.trainer.eval_step(run.step, feed, info)
    assert_close([total, count], [error @ error, len(error)])
    forward = Step(lambda data: run.trainer.model(data["x"]).mark_as_default_output(), run.inputs, is_forward=True)
    sequences = run.trainer.forward_step(forward, feed, info).sequences(len(feed))
    assert_close(np.concatenate([sequence["output"].raw_tensor for sequence in sequences]), x @ START)
    run.fit(feed)
    assert_close(run.theta, START - RATE * gradient(START, feed))


def test_random_numbers_depend_on_the_seed_of_the_step(start: Start) -> None:
    run = start()
    noise = Step(lambda data: sl.random_normal(data["y"].dims).mark_as_loss("noise"), run.inputs)
    infos = [StepInfo(epoch=1, step=0, seed=seed, train_flag=True) for seed in (1, 2, 1)]
    first, other, again = (list(run.trainer.eval_step(noise, FEEDS[0], info)) for info in infos)
    assert first == again != other


def test_resuming_between_two_updates(start: Start, tmp_path: Path) -> None:
    first, second = start("adam"), start("adam")
    first.fit(FEEDS[0])
    first.add(FEEDS[1], last=False)
    weights, optimizer = (tmp_path / f"{name}{first.trainer.suffix}" for name in ("weights", "optimizer"))
    progress = Progress(epoch=1, step=2, learning_rate=RATE)
    first.trainer.save_weights(weights, progress)
    first.trainer.save_optimizer(optimizer, progress)
    first.trainer.verify(optimizer)

    checkpoint = second.trainer.read_checkpoint(weights)
    assert checkpoint.progress == progress
    second.trainer.set_weights(checkpoint.arrays)
    second.trainer.load_optimizer(optimizer)
    second.trainer.set_local_state(first.trainer.get_local_state())
    for run in (first, second):
        run.fit(FEEDS[2], FEEDS[0])
    assert_close(second.theta, first.theta)
