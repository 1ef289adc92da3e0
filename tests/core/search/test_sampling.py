"""What sampling draws, and what its seeds fix."""

import collections
import functools

import numpy as np
import pytest

import seqloom as sl
from tests.core.nn.support import values
from tests.core.search.support import (
    END,
    START,
    Table,
    assert_same,
    code_of,
    enumerated,
    listed,
    per_sequence,
    prompts,
    random_table,
    table_score,
)

ONE = sl.Dim(1, name="batch")


def assert_frequencies(samples, probabilities):
    counts = collections.Counter(labels for labels, _ in samples)
    assert set(counts) <= set(probabilities)
    for labels, p in probabilities.items():
        assert abs(counts[labels] - p * len(samples)) <= 4.5 * np.sqrt(len(samples) * p * (1 - p)) + 1e-6, labels


def test_whole_sequences_come_with_their_probability_and_score(backend):
    table = random_table(0, spread=0.7)
    options = {"batch_dims": [ONE], "max_length": 3, "prompt": prompts([[0, 1]], ONE)}
    (samples,) = listed(sl.search.sample(Table(table), num_samples=1500, seed=per_sequence([0], ONE), **options))
    scores = enumerated(lambda labels: table_score(table, labels, [START, 0, 1]), 3)
    assert_frequencies(samples, {labels: np.exp(score) for labels, score in scores.items()})
    np.testing.assert_allclose([s for _, s in samples], [scores[labels] for labels, _ in samples], atol=1e-5)


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"temperature": 0.5}, [1, 16, 4, 9, 0]),
        ({"temperature": 0}, [0, 1, 0, 0, 0]),
        ({"top_k": 2}, [0, 4, 0, 3, 0]),
        ({"top_k": 99, "top_p": 1}, [1, 4, 2, 3, 0]),
        ({"top_p": 0.75}, [0, 4, 2, 3, 0]),
        ({"top_p": 0.75, "top_k": 3}, [0, 4, 0, 3, 0]),
        ({"top_p": 0.5, "temperature": 0.5}, [0, 1, 0, 0, 0]),
    ],
)
def test_temperature_top_k_and_top_p(backend, options, weights):
    table = np.tile(np.float32([*np.log([0.1, 0.4, 0.2, 0.3]), -np.inf]), (17, 1))
    scorer = Table(table, vocab=sl.Dim(5, name="vocab"), end_label=None)
    options = {"max_length": 1, "num_samples": 600, "seed": per_sequence([1], ONE), **options}
    (samples,) = listed(sl.search.sample(scorer, batch_dims=[ONE], **options))
    assert_frequencies(samples, {(label,): weight / sum(weights) for label, weight in enumerate(weights)})


def test_a_sequence_with_its_own_seed_does_not_depend_on_batch_mates(backend):
    def run(which):
        batch = sl.Dim(len(which), name="batch")
        options = {"max_length": per_sequence(limits[which], batch), "seed": per_sequence(seeds[which], batch)}
        scorer, prompt = Table(tables[which], [batch]), prompts([given[i] for i in which], batch)
        return listed(sl.search.sample(scorer, batch_dims=[batch], prompt=prompt, num_samples=3, **options))

    tables, given = random_table(1, 4, spread=0.3) - np.float32([0, 0, 1]), [[1, END, 0], [], [0], [1]]
    limits, seeds = np.array([6, 8, 0, 3]), np.array([5, 7, 1, 0])
    for i, together in zip([2, 0, 3, 1], run([2, 0, 3, 1]), strict=True):
        assert_same(together, run([i])[0])


def test_seeds_repeat_and_sequences_differ(backend):
    scorer, batch = Table(random_table(0, spread=0.1), end_label=None), sl.Dim(2, name="batch")
    run = functools.partial(sl.search.sample, scorer, batch_dims=[batch], max_length=12)
    first = listed(run(seed=per_sequence([3, 4], batch)))
    assert first[0] != first[1]
    assert tuple(values(run(batch_dims=[], seed=4).labels)) == first[1][0][0]
    sl.set_random_seed(9)
    first, second = listed(run()), listed(run())
    sl.set_random_seed(9)
    assert listed(run()) == first != second and first[0] != first[1]


def test_a_finished_sample_leaves_the_computation(backend):
    batch = sl.Dim(2, name="batch")
    scorer = Table(random_table(0, 2, spread=0.2), [batch])
    seeds = per_sequence([0, 1], batch)
    found = listed(sl.search.sample(scorer, batch_dims=[batch], max_length=50, num_samples=4, seed=seeds))
    lengths = np.array([len(labels) for own in found for labels, _ in own])
    running = [2] + [(lengths > step).sum() for step in range(lengths.max())]
    assert len(set(lengths)) > 2 and scorer.calls == [((rows, 1), (rows,)) for rows in running]


@pytest.mark.parametrize("forbidden", [-np.inf, np.finfo("float32").min])
def test_a_dead_end_gives_no_labels(backend, forbidden):
    table = np.full((17, 3), forbidden, "float32")
    table[code_of([START]), 0] = 0
    assert listed(sl.search.sample(Table(table), batch_dims=[ONE], max_length=5)) == [[((), -np.inf)]]
