"""Transducer search against a sum over all alignments, and against a greedy loop over one sequence."""

import collections
import functools

import numpy as np
import pytest

import seqloom as sl
from tests.core.nn.support import HIDDEN, values
from tests.core.search.support import (
    CODES,
    END,
    START,
    VOCAB,
    Table,
    assert_ranks,
    assert_same,
    code_of,
    decoder_score,
    listed,
    log_softmax,
    next_code,
    ragged,
    random_table,
    table_score,
    tiny_decoder,
)

PREDICTIONS = random_table(7)


def random_frames(lengths, blank=0, bias=0):
    rng = np.random.default_rng(0)
    return [(rng.normal(size=(n, 3)) + bias * (np.arange(3) == blank)).astype("float32") for n in lengths]


def search(frames, blank=0, rows=None, **options):
    """The prediction is looked up by the prefix, and the logits are that plus the frame."""

    def predict(labels, code):
        rows["predict"].append(values(labels).size)
        code = next_code(labels, code)
        return sl.gather(table, indices=code), code

    def joint(frame, prediction):
        rows["joint"].append(len(values(frame)))
        return frame + prediction

    rows = collections.defaultdict(list) if rows is None else rows
    table = sl.convert_to_tensor(PREDICTIONS, dims=[CODES, VOCAB])
    encoded, time = ragged(frames, sl.Dim(len(frames), name="batch"), VOCAB, feature_dim=VOCAB)
    model = {"vocab_dim": VOCAB, "blank_index": blank, "predict": predict, "joint": joint}
    return listed(sl.search.transducer_search(encoded, spatial_dim=time, **model, **options))


def joint_of(frames, start):
    return lambda frame, labels: log_softmax(frames[frame] + PREDICTIONS[code_of([start, *labels])])


def alignment_sums(joint, frames, blank, limit):
    sums = collections.defaultdict(lambda: -np.inf)

    def walk(frame, labels, emitted, score):
        if frame == frames:
            sums[labels] = np.logaddexp(sums[labels], score)
            return
        for label, log_prob in enumerate(joint(frame, labels).tolist()):
            if label == blank:
                walk(frame + 1, labels, 0, score + log_prob)
            elif emitted < limit:
                walk(frame, (*labels, label), emitted + 1, score + log_prob)

    walk(0, (), 0, 0.0)
    return dict(sums)


@pytest.mark.parametrize(("blank", "start", "limit"), [(0, None, 2), (2, 1, 1)])
def test_a_wide_beam_finds_what_enumeration_does(backend, blank, start, limit):
    frames = random_frames([2, 3, 0, 1])
    found = search(frames, blank, start_label=start, max_labels_per_frame=limit, beam_size=200, n_best=200)
    for hypotheses, own in zip(found, frames, strict=True):
        assert_ranks(hypotheses, alignment_sums(joint_of(own, start or blank), len(own), blank, limit))


def test_language_models_and_length_normalization(backend):
    frames, table, lm = random_frames([2, 0, 1]), random_table(0), tiny_decoder()
    scorers = [Table(table, weight=-0.3), sl.search.DecoderScorer(lm, start_label=START, end_label=END, weight=0.5)]
    found = search(
        frames, END, scorers=scorers, max_labels_per_frame=2, beam_size=50, n_best=50, length_normalization=1
    )
    score = decoder_score(lm, 5)
    for hypotheses, own in zip(found, frames, strict=True):
        expected = {
            x: (p - 0.3 * table_score(table, [*x, END]) + 0.5 * score([*x, END])) / max(len(x), 1)
            for x, p in alignment_sums(joint_of(own, END), len(own), END, 2).items()
        }
        assert_ranks(hypotheses, expected)


def test_labels_and_features_in_the_state_keep_their_roles(backend):
    def predict(labels, previous):
        assert previous is None or previous.sparse_dim == VOCAB
        return sl.gather(table, indices=labels if previous is None else previous), labels

    def joint(frame, prediction):
        assert prediction.feature_dim == frame.feature_dim == classes
        return sl.replace_dim(frame + prediction, in_dim=classes, out_dim=VOCAB)[0]

    classes, frames = sl.Dim(3, name="classes"), random_frames([3, 2])
    table = sl.convert_to_tensor(PREDICTIONS[:3], dims=[VOCAB, classes], feature_dim=classes)
    encoded, time = ragged(frames, sl.Dim(2, name="batch"), classes, feature_dim=classes)
    model = {"vocab_dim": VOCAB, "blank_index": 0, "predict": predict, "joint": joint, "max_labels_per_frame": 1}
    found = sl.search.transducer_search(sl.pack(encoded), spatial_dim=time, beam_size=20, n_best=20, **model)
    for hypotheses, own in zip(listed(found), frames, strict=True):
        by_hand = lambda frame, x: log_softmax(own[frame] + PREDICTIONS[(0, 0, *x)[-2]])  # noqa: B023, E731
        assert_ranks(hypotheses, alignment_sums(by_hand, len(own), 0, 1))


@pytest.mark.parametrize("beam_size", [1, 2])
def test_only_empty_sequences(backend, beam_size):
    assert search(random_frames([0, 0]), beam_size=beam_size) == [[((), 0)]] * 2


def test_an_lstm_predictor_gets_the_scores_of_the_loss(backend):
    embed, lstm, out = sl.Embedding(VOCAB, HIDDEN), sl.LSTM(HIDDEN, HIDDEN), sl.Linear(HIDDEN, VOCAB)
    batch, rng = sl.Dim(2, name="batch"), np.random.default_rng(0)
    encoded, time = ragged([rng.normal(size=(n, 8)) for n in (3, 2)], batch, HIDDEN, filler=0, feature_dim=HIDDEN)

    def joint(frame, prediction):
        return out(sl.tanh(sl.combine_bc(frame, "+", prediction)))

    found = sl.search.transducer_search(
        encoded,
        spatial_dim=time,
        vocab_dim=VOCAB,
        blank_index=0,
        initial_state=lstm.default_initial_state,
        predict=lambda labels, state: lstm(embed(labels), state=state, spatial_dim=sl.single_step_dim),
        joint=joint,
        beam_size=30,
        max_labels_per_frame=3,
        length_normalization=0.3,
    )
    fed, (positions,) = sl.pad(found.labels, axes=[found.spatial_dim], padding=[(1, 0)], value=0)
    predicted, _ = lstm(embed(fed), state=lstm.default_initial_state(batch_dims=[batch]), spatial_dim=positions)
    loss = sl.transducer_loss(
        logits=joint(encoded, predicted),
        targets=found.labels,
        input_spatial_dim=time,
        targets_spatial_dim=found.spatial_dim,
        blank_index=0,
    )
    lengths = values(found.spatial_dim.get_size_tensor())
    assert 0 < lengths.max() <= 3
    np.testing.assert_allclose(values(found.scores), -values(loss) / np.maximum(lengths, 1) ** 0.3, atol=1e-4)


@pytest.mark.parametrize(("bias", "limit", "weight"), [(-2, 2, 0), (1, 3, 0.5), (8, 1, 0)])
def test_a_beam_of_one_is_greedy(backend, bias, limit, weight):
    frames, table = random_frames([7, 0, 1, 6 + 10 * max(bias, 0)], bias=bias), random_table(0)
    frames[-1][3::40, 1] += 12  # With the highest bias, this is the only label for longer than a window.
    found = search(frames, beam_size=1, max_labels_per_frame=limit, scorers=Table(table, weight=weight))
    assert len(found[-1][0][0]) > 1
    for hypotheses, own in zip(found, frames, strict=True):
        labels, score = (), 0
        for frame in range(len(own)):
            for emitted in range(limit + 1):
                scores = joint_of(own, 0)(frame, labels) + weight * table[code_of([START, *labels])] * [0, 1, 1]
                label = scores.argmax() if emitted < limit else 0
                score += scores[label]
                if label == 0:
                    break
                labels += (label,)
        assert_same(hypotheses, [(labels, score + weight * table[code_of([START, *labels]), END])])


def test_a_narrow_beam_does_not_depend_on_batch_mates(backend):
    frames = random_frames([6, 2, 4], bias=1)
    run = functools.partial(search, beam_size=3, n_best=3, max_labels_per_frame=2, scorers=Table(random_table(0)))
    for together, own in zip(run(frames), frames, strict=True):
        assert_same(together, run([own])[0])


def test_a_narrow_beam_adds_up_a_label_that_no_single_frame_favours(backend):
    def predict(labels, state):
        return sl.cast(labels, "float32") * sl.convert_to_tensor(np.float32([0, -99, 0]), dims=[VOCAB]), None

    frames = np.tile(np.float32([np.log(0.8), np.log(0.2), -np.inf]), (6, 1))
    encoded, time = ragged([frames], sl.Dim(1, name="batch"), VOCAB, feature_dim=VOCAB)
    model = {"vocab_dim": VOCAB, "blank_index": 0, "predict": predict, "joint": sl.add}
    (found,) = listed(sl.search.transducer_search(encoded, spatial_dim=time, beam_size=2, n_best=2, **model))
    assert_ranks(found, {(1,): np.log(1 - 0.8**6), (): np.log(0.8**6)})


@pytest.mark.parametrize("beam_size", [1, 3])
def test_a_batch_costs_the_rows_that_its_sequences_cost_alone(backend, beam_size):
    def rows(frames):
        search(frames, rows=(counted := collections.defaultdict(list)), beam_size=beam_size, max_labels_per_frame=2)
        return np.array([sum(counted["predict"]), sum(counted["joint"])])

    frames = random_frames([1, 6, 2], bias=1)
    assert (rows(frames) == sum(rows([own]) for own in frames)).all()
