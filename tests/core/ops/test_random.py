"""Random ops follow their distributions. The seeds are fixed, and the limits are several standard errors wide."""

import itertools

import numpy as np
import pytest

import seqloom as sl
from tests.core.ops.arrays import array, close, ragged, tensor

MANY, CLASSES = sl.Dim(8000, name="many"), sl.Dim(4, name="classes")
PROBS = [0.1, 0.0, 0.6, 0.3]


def frequencies(labels):
    return np.bincount(array(labels).ravel(), minlength=4) / array(labels).size


@pytest.mark.parametrize(
    ("draw", "low", "high", "mean", "deviation"),
    [
        (lambda: sl.random_uniform([MANY]), 0, 1, 0.5, 12**-0.5),
        (lambda: sl.random([MANY], distribution="uniform", bound=3.0), -3, 3, 0, 3**0.5),
        (lambda: sl.random_uniform([MANY], minval=-1, maxval=2, dtype="int64"), -1, 1, 0, (2 / 3) ** 0.5),
        (lambda: sl.random_uniform([MANY], sparse_dim=CLASSES), 0, 3, 1.5, 1.25**0.5),
        (lambda: sl.random_normal([MANY], mean=2.0, stddev=0.5, seed=[1, 2]), -1, 5, 2, 0.5),
        (lambda: sl.random_truncated_normal([MANY], mean=1.0), -1, 3, 1, 0.8796),
        (lambda: sl.random_truncated_normal([MANY], minval=0.0, maxval=9.0), 0, 9, 0.7979, 0.6028),
    ],
)
def test_distribution(backend, draw, low, high, mean, deviation):
    values = array(draw())
    assert low <= values.min() and values.max() <= high
    close([values.mean(), values.std()], [mean, deviation], 0.05 * deviation)


def test_the_stream_can_be_repeated_and_a_seed_leaves_it_alone(backend):
    state, first, second = sl.get_random_state(), sl.random_normal([CLASSES]), sl.random_normal([CLASSES])
    assert (array(first) != array(second)).all()
    sl.set_random_state(state)
    for _ in range(2):
        close(sl.random_uniform([CLASSES], seed=5, static=True), np.random.default_rng(5).random(4, "float32"))
    close(sl.random_normal([CLASSES]), array(first))


@pytest.mark.parametrize("make", [sl.zeros, sl.Parameter, lambda dims: sl.Tensor("out", dims, "float64")])
def test_drawing_into_a_tensor(backend, make):
    out = make([CLASSES])
    assert sl.random_uniform([CLASSES], minval=2.0, maxval=3.0, out=out) is out
    assert (array(out) // 1 == 2).all()


@pytest.mark.parametrize("probability", [float, tensor])
def test_dropout(backend, probability):
    x = sl.ones([MANY, CLASSES])
    assert sl.dropout(x, probability(0.2)) is x
    sl.init_train_step_run_ctx()
    full, shared = (array(sl.dropout(x, probability(0.2), axis=axis)) for axis in (None, MANY))
    for values in (full, shared):
        close(np.unique(values), [0, 1.25])
        close(values.mean(), 1, 0.02)
    assert np.ptp(full, 1).any() and not np.ptp(shared, 1).any()
    assert not array(sl.dropout(x, probability(1.0))).any()


def test_choice_with_replacement(backend):
    batch, time = ragged([4, 2])
    weights = tensor([PROBS, [1.0, 3.0, 9.0, 9.0]], batch, time)
    labels = sl.random_choice_with_replacement([MANY, batch], probs=weights, axis=time)
    assert labels.dims == (MANY, batch)
    for index, expected in enumerate([PROBS, [0.25, 0.75, 0, 0]]):
        found = frequencies(sl.gather(labels, indices=index, axis=batch))
        close(found, expected, 0.02)
        assert list(found > 0) == [p > 0 for p in expected]


def test_choice_without_replacement(backend):
    log_probs = sl.expand_dim(sl.log(tensor(PROBS, CLASSES)), MANY)
    labels = sl.random_choice_without_replacement(log_probs=log_probs, axis=CLASSES, num_samples_dim=sl.Dim(2))
    expected = np.zeros((4, 4))
    for first, second in itertools.permutations(range(4), 2):
        expected[first, second] = PROBS[first] * PROBS[second] / (1 - PROBS[first])
    close(np.histogram2d(*array(labels).T, bins=range(5), density=True)[0], expected, 0.02)


def test_mask_has_a_uniform_width(backend):
    time = sl.Dim(6, name="time")
    hidden = sl.audio.mask(
        sl.zeros([MANY, time]), mask_axis=time, pos=sl.ones([MANY], dtype="int32"), max_amount=4, mask_value=1.0
    )
    close(array(hidden).mean(0), [0, 1, 0.75, 0.5, 0.25, 0], 0.02)


def test_random_mask_starts_at_real_positions(backend):
    batch, time = ragged([4, 6] * 2000)
    options = {"broadcast_axis": CLASSES, "min_num": 1, "max_num": 5, "max_num_bound": 1, "max_dims": 2}
    hidden = array(sl.audio.random_mask(sl.ones([batch, time, CLASSES]), mask_axis=time, **options)) == 0
    assert (hidden == hidden[..., :1]).all()
    for first, length in enumerate([4, 6]):  # A frame is hidden by its own start, or half the time by the one before.
        close(hidden[first::2, :length, 0].mean(0), np.array([1] + [1.5] * (length - 1)) / length, 0.035)


@pytest.mark.parametrize(
    ("step", "per_sequence", "short", "long", "features"),
    [
        (0, True, (0, 2), (0, 3), (0, 2)),
        (1000, True, (1, 4), (1, 6), (1, 3)),
        (2000, True, (2, 8), (2, 12), (2, 5)),
        (2000, False, (2, 12), (2, 12), (2, 5)),
    ],
)
def test_specaugment_counts(backend, step, per_sequence, short, long, features):
    (batch, time), feature = ragged([15, 30] * 150), sl.Dim(8, name="feature")
    x = sl.ones([batch, time, feature], feature_dim=feature)
    assert sl.audio.specaugment(x, spatial_dim=time) is x
    sl.init_train_step_run_ctx(step=step)
    with sl.switches_ctx(specaugment_masks_per_sequence=per_sequence):
        y = sl.audio.specaugment(x, spatial_dim=time, max_consecutive_spatial_dims=1, num_spatial_mask_factor=10)
    hidden = array(y) == 0
    counts = hidden[::2, :15].all(2).sum(1), hidden[1::2].all(2).sum(1), hidden[:, :15].all(1).sum(1)
    assert [(n.min(), n.max()) for n in counts] == [short, long, features]
