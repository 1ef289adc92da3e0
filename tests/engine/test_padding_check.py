"""A trainer that rounds sizes up warns of a step whose loss depends on them."""

import logging

import numpy as np
import pytest

import seqloom as sl
from seqloom.training import Compilation, StepInfo
from tests.engine import small_models
from tests.engine.small_models import FEATURES, TIME, Learner, make_feed


class Probe(sl.Module):
    def __init__(self, loss):
        self.loss, self.norm = loss, sl.BatchNorm(FEATURES, use_mask=loss is not unmasked_norm)

    def __call__(self, data):
        self.loss(sl.exp(self.norm(data["audio"]))).mark_as_loss("probe")


def unmasked_norm(x):
    return x


@pytest.fixture
def warnings_of(training_backend, device, monkeypatch):
    if training_backend not in ("torch", "tensorflow"):
        pytest.skip("it does not compile")

    def check(get_model):
        settings = Compilation(backend="eager", cuda_graphs=True) if training_backend == "torch" else Compilation()
        learner, warnings = Learner(training_backend, get_model, device=device, compile=settings), []
        monkeypatch.setattr(logging.getLogger("seqloom"), "warning", warnings.append)
        before = {name: x.copy() for name, x in learner.trainer.get_weights().items()}
        for _ in range(2):
            learner.trainer._check_padding(learner.step, make_feed([9, 3, 12, 5]), StepInfo(epoch=1, step=0, seed=0))
        np.testing.assert_equal(learner.trainer.get_weights(), before)
        return warnings

    return check


@pytest.mark.parametrize(
    "loss",
    [
        unmasked_norm,
        lambda x: x / sl.cast(TIME.get_dim_value_tensor(), "float32"),
        lambda x: sl.dropout(sl.reduce_mean(x, axis=TIME, use_mask=False), 0.5),
    ],
)
def test_a_step_that_looks_at_its_padding_gets_one_warning(warnings_of, loss):
    (warning,) = warnings_of(lambda: Probe(loss))
    assert "The loss 'probe' changes with the amount of padding" in warning


def test_the_width_of_the_batch_counts_only_under_xla(warnings_of, training_backend):
    warnings = warnings_of(lambda: Probe(lambda x: x / sl.cast(sl.batch_dim.get_dim_value_tensor(), "float32")))
    assert len(warnings) == (training_backend == "tensorflow")


@pytest.mark.parametrize("model", ["Tagger", "Transformer", "Conformer", "Recurrent"])
def test_our_models_get_none(warnings_of, model):
    assert warnings_of(getattr(small_models, model)) == []


@pytest.mark.parametrize("noisy", [lambda x: x + sl.random_normal(x.dims), lambda x: x * np.random.rand()])
def test_random_numbers_are_not_taken_for_padding(warnings_of, noisy):
    assert warnings_of(lambda: Probe(noisy)) == []
