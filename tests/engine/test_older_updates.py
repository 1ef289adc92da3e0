"""The options by which a model trains as it did on TensorFlow 1, against their formulas."""

import numpy as np
import pytest

import seqloom as sl
from seqloom.errors import ConfigError
from seqloom_engine import Engine, RunStopped
from tests.engine.toy import B0, W0, assert_close, design, static, stop_at


def gradients(toy, theta, epochs):
    """Each batch's gradient, for ``theta`` as it is by then."""
    for _ in range(epochs):
        for first in range(0, len(toy.seqs), 2):
            x, y = design(toy.seqs[first : first + 2])
            yield 2 * (x @ theta - y) @ x


@pytest.mark.parametrize("nesterov", [False, True])
def test_tf_adam(toy, nesterov):
    optimizer = {"class": "TfAdam", "betas": (0.8, 0.99), "eps": 0.5, "nesterov": nesterov}
    toy.train(optimizer=optimizer, learning_rate=0.1, num_epochs=1)
    toy.train(optimizer=optimizer, learning_rate=0.1)
    theta, mean, square = np.array([*W0, B0], "float64"), 0, 0
    for step, gradient in enumerate(gradients(toy, theta, 2), 1):
        mean, square = 0.8 * mean + 0.2 * gradient, 0.99 * square + 0.01 * gradient**2
        direction = 0.8 * mean + 0.2 * gradient if nesterov else mean
        theta -= 0.1 * np.sqrt(1 - 0.99**step) / (1 - 0.8**step) * direction / (np.sqrt(square) + 0.5)
    assert_close(toy.saved(2), theta)


def test_clipping_and_accumulation_across_epochs_and_a_stop(toy):
    options = {"gradient_clip": 6, "gradient_clip_norm": 5, "gradient_clip_global_norm": 4}
    options |= {"gradient_clip_raw_norm": True, "accum_grad_multiple_step": 3, "accum_grad_across_epochs": True}
    options |= {"optimizer": {"class": "sgd"}, "num_epochs": 3, "dev": static(toy.seqs)}
    with pytest.raises(RunStopped):
        toy.train(**options, **stop_at(4))
    toy.train(**options)
    theta, total = np.array([*W0, B0], "float64"), 0
    for step, gradient in enumerate(gradients(toy, theta, 3), 1):
        total = total + gradient
        if step % 3 == 0:
            parts = [part * min(1, 5 / np.linalg.norm(part)) for part in np.split(total.clip(-6, 6), [3])]
            theta -= toy.rate * np.concatenate(parts) * min(1, 4 / np.linalg.norm(gradient))
            total = 0
    assert_close(toy.saved(3), theta)


@pytest.mark.parametrize(
    ("options", "spoilt", "sound"),
    [
        ({}, [0, 0, 0, 3], 1),
        ({"gradient_clip": 2}, [0, 2, -2, 2], 1),
        ({"gradient_clip_norm": 1.5}, [0, 0, 0, 0], 0.75),
        ({"gradient_clip_global_norm": 1}, [0, 0, 0, 0], 0),
    ],
)
def test_values_that_are_not_finite_are_filtered_last(training_backend, options, spoilt, sound):
    """The expected steps are those of RETURNN's TensorFlow engine."""
    features = sl.Dim(4)

    def get_model():
        model = sl.Module()
        model.spoilt, model.sound = (sl.Parameter([features], initial=0.0) for _ in range(2))
        return model

    def train_step(model):
        slopes = sl.convert_to_tensor(np.float32([np.nan, np.inf, -np.inf, 3]), dims=[features])
        sl.reduce_sum(model.spoilt * slopes + model.sound, axis=features).mark_as_loss("sum")

    config = {"backend": training_backend, "get_model": get_model, "train_step": train_step, "num_epochs": 1}
    config |= {"extern_data": {"data": {"dim": 9}}, "train": {"class": "Task12AXDataset", "num_seqs": 1}}
    config |= {"optimizer": {"class": "sgd"}, "learning_rate": 1, "batch_size": 1000}
    engine = Engine(config | options | {"gradient_nan_inf_filter": True, "stop_on_nonfinite_train_score": False})
    engine.train()
    weights = engine.trainer.get_weights()
    np.testing.assert_allclose([-weights["spoilt"], -weights["sound"]], [spoilt, [sound] * 4], rtol=1e-6)


def test_batching_by_dataset(toy):
    rules = {"train": {"chunking": 3, "min_chunk_size": 3, "keep_first_chunk": True, "max_seqs": 100}}
    engine = toy.train(batching_by_dataset=rules, dev=static(toy.seqs), num_epochs=1)
    kept = [{key: x[: max(len(x) // 3 * 3, min(len(x), 3))] for key, x in seq.items()} for seq in toy.seqs]
    theta, _ = toy.by_hand(1, batches=[kept])
    assert_close(toy.saved(1), theta)
    x, y = design(toy.seqs)
    assert_close(engine.history[1].scores["dev_loss_sq"], np.mean((x @ theta - y) ** 2))
    with pytest.raises(ConfigError, match="Did you mean 'chunking'"):
        toy.train(batching_by_dataset={"train": {"chunkng": 3}})
