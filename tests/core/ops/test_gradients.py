"""Ops that change or compute gradients, and gradients at the edges of other ops."""

import math

import numpy as np
import pytest

import seqloom as sl
from seqloom.errors import ArgumentError
from tests.core.ops.arrays import close, ragged, tensor

CLASSES = sl.Dim(4, name="classes")
X, WEIGHTS = np.array([0.1, 0.4, 0.2, 0.3]), np.array([1.0, -2.0, 4.0, 0.0])
INF = math.inf


def gradient_of(function, x):
    sl.set_requires_gradient(x)
    y = function(x)
    return sl.gradient(sl.reduce_sum(y, axis=y.dims), x)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (sl.copy, WEIGHTS),
        (lambda x: sl.stop_gradient(x) * x, WEIGHTS * X),
        (lambda x: sl.scaled_gradient(x, -0.5), WEIGHTS * -0.5),
        (lambda x: sl.scaled_gradient(x, x), WEIGHTS * X),
        (lambda x: sl.scaled_gradient_ext(x, scale=2.0, shift=0.5), WEIGHTS * 2 + 0.5),
        (lambda x: sl.scaled_gradient_ext(x, scale=2, shift=1, scale_shift_by_sum_over_axis=CLASSES), WEIGHTS * 2 + 7),
        (lambda x: sl.safe_log(x - 0.1, eps=0.15), WEIGHTS * [0, 1 / 0.3, 0, 1 / 0.2]),
        (lambda x: sl.log_add_exp(x, sl.stop_gradient(x)), WEIGHTS / 2),
        (lambda x: sl.log_add_exp(x, -INF), WEIGHTS),
    ],
)
def test_gradient(training_backend, function, expected):
    close(gradient_of(lambda x: function(x) * tensor(WEIGHTS, CLASSES), tensor(X, CLASSES)), expected)


@pytest.mark.parametrize(
    ("excluded", "targets"), [(None, [0.1, 0.7, 0.1, 0.1]), ([0], [0, 0.7, 0.15, 0.15]), ([-1], [0.15, 0.7, 0.15, 0])]
)
def test_smoothed_gradient_is_that_of_smoothed_targets(training_backend, excluded, targets):
    def loss(logits):
        log_probs = sl.log_softmax(logits, axis=CLASSES)
        log_probs = sl.label_smoothed_log_prob_gradient(log_probs, 0.3, axis=CLASSES, exclude_labels=excluded)
        return sl.cross_entropy(estimated=log_probs, target=tensor(1), axis=CLASSES, estimated_type="log-probs")

    close(gradient_of(loss, tensor(np.log(X), CLASSES)), X - targets)


def test_scaling_keeps_infinite_values(backend):
    close(sl.scaled_gradient(tensor([-INF, INF, 0, 1], CLASSES), 2.0), [-INF, INF, 0, 1])


@pytest.mark.parametrize("store", [sl.identity, sl.pack])
def test_gradient_by_a_padded_tensor(training_backend, store):
    batch, time = ragged([2, 1])
    x = store(tensor([[1.0, 2.0], [3.0, 9.0]], batch, time)).copy_transpose([time, batch])
    close(gradient_of(lambda x: sl.scaled_gradient_ext(x, scale=1, shift=1) * x, x), [[3, 7], [5, 0]])


def test_gradient_without_a_recording_says_what_to_call(training_backend):
    x = tensor(2.0)
    with pytest.raises(ArgumentError, match="set_requires_gradient"):
        sl.gradient(x * x, x)


def test_empty_bins_and_impossible_entries_give_no_nan(training_backend):
    def collected(x):
        bins = sl.scatter_logsumexp(x, indices=tensor([0, 0, 0, 2], CLASSES), indices_dim=CLASSES, out_dim=sl.Dim(3))
        return sl.exp(bins)

    close(gradient_of(collected, tensor([0.0, 1.0, -INF, -INF], CLASSES)), [1, math.e, 0, 0])
