"""Batches that are not part of the training leave the parameters that a step updates itself."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

import seqloom as sl
from seqloom.training import StepInfo
from seqloom.training.statistics import keeping, untrained
from seqloom.training.weights import module_weights
from tests.engine.small_models import FEATURES, Learner, make_feed

LARGE = sl.Dim(2**17)


class Counting(sl.Module):
    def __init__(self):
        self.scale = sl.Parameter([FEATURES], initial=1.0)
        self.small, self.large, self.frozen = (sl.Parameter(dims, trainable=False) for dims in ([], [LARGE], [LARGE]))
        self.own = sl.Parameter([], auxiliary=True)

    def __call__(self, data):
        for counter in (self.small, self.large, self.own):
            counter.assign_add(1.0)
        (data["audio"] * self.scale).mark_as_loss("sum")


def test_the_padding_check_updates_nothing_and_a_filler_no_statistics(training_backend, device, monkeypatch):
    if training_backend not in ("torch", "tensorflow"):
        pytest.skip("it has no padding check")
    if training_backend == "tensorflow":  # Only a process in a group can idle.
        monkeypatch.setattr("seqloom_tf.collective.idling", nullcontext)
    learner, feed = Learner(training_backend, Counting, device=device), make_feed([9, 3])
    trainer, info = learner.trainer, StepInfo(epoch=1, step=0, seed=0)
    trainer._check_padding(learner.step, feed, info)
    trainer.eval_step(learner.step, feed, info)
    for _ in range(2):
        trainer.eval_step(learner.step, replace(feed, filler=True), info)
    weights = trainer.get_weights()
    np.testing.assert_array_equal([weights["small"], *weights["large"][:2], weights["own"]], [3, 3, 3, 1])


def test_a_large_frozen_weight_is_not_copied(backend, monkeypatch):
    model, read = Counting(), []
    subject = model.scale.backend
    to_numpy = type(subject).to_numpy
    monkeypatch.setattr(type(subject), "to_numpy", lambda self, x: read.append(id(x)) or to_numpy(self, x))
    with keeping(subject, untrained(module_weights(model).values())):
        model.large.assign_add(1.0)
    assert id(model.large.storage) in read and id(model.frozen.storage) not in read
    assert not subject.to_numpy(model.large.storage).any()
