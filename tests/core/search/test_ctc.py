"""CTC prefix search against a sum over all alignments."""

import functools

import numpy as np
import pytest

import seqloom as sl
from tests.core.nn.support import values
from tests.core.search.support import (
    END,
    START,
    VOCAB,
    Table,
    assert_ranks,
    assert_same,
    code_of,
    ctc_sums,
    decoder_score,
    listed,
    log_softmax,
    ragged,
    random_table,
    table_score,
    tiny_decoder,
)


def random_frames(lengths, classes, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(n, classes)).astype("float32") for n in lengths]


def search(frames, scorers=lambda batch: (), **options):
    batch, classes = sl.Dim(len(frames), name="batch"), sl.Dim(frames[0].shape[1], name="classes")
    logits, time = ragged(frames, batch, classes, feature_dim=classes)
    logits = logits.copy_transpose([time, classes, batch])
    return listed(sl.search.ctc_search(logits, spatial_dim=time, scorers=scorers(batch), **options))


@pytest.mark.parametrize("blank", [0, 1, 2])
def test_a_wide_beam_finds_what_enumeration_does(backend, blank):
    frames = random_frames([3, 6, 0, 1], 3)
    frames[1][2, 1] = -np.inf
    for found, own in zip(search(frames, blank_index=blank, beam_size=200, n_best=200), frames, strict=True):
        assert_ranks(found, ctc_sums(log_softmax(own), blank))


@pytest.mark.parametrize(("classes", "blank"), [(4, 3), (3, END), (3, 0)])
def test_language_models_and_length_normalization(backend, classes, blank):
    def scorers(batch):
        return [Table(tables, [batch], weight=0.6), Table(other, start_label=0, end_label=None, weight=-0.2)]

    frames, tables, other = random_frames([4, 0, 2], classes), random_table(0, 3), random_table(1)
    found = search(frames, scorers, blank_index=blank, beam_size=200, n_best=200, length_normalization=0.5)
    for hypotheses, own, table in zip(found, frames, tables, strict=True):
        expected = {
            x: (score + 0.6 * table_score(table, [*x, END]) - 0.2 * table_score(other, x, [0])) / max(len(x), 1) ** 0.5
            for x, score in ctc_sums(log_softmax(own), blank).items()
        }
        assert_ranks(hypotheses, expected)


@pytest.mark.parametrize("weight", [0.5, -0.5])
def test_the_lowest_float_forbids_a_label_and_an_end(backend, weight):
    (frames,), table = random_frames([3], 4), random_table(0)
    table[:, 0] = table[code_of([START]), END] = np.finfo("float32").min
    (found,) = search([frames], lambda _: Table(table, weight=weight), blank_index=3, beam_size=40, n_best=40)
    allowed = {x: p for x, p in ctc_sums(log_softmax(frames), 3).items() if table_score(table, [*x, END]) > -1e38}
    assert_ranks(found, {x: p + weight * table_score(table, [*x, END]) for x, p in allowed.items()})


def test_a_transformer_whose_hypotheses_differ_in_length(backend):
    lm, frames = tiny_decoder(), random_frames([4, 2], 4)
    scorer, score = sl.search.DecoderScorer(lm, start_label=START, end_label=END, weight=0.5), decoder_score(lm, 5)
    for found, own in zip(
        search(frames, lambda _: scorer, blank_index=3, beam_size=99, n_best=99), frames, strict=True
    ):
        assert_ranks(found, {x: p + 0.5 * score([*x, END]) for x, p in ctc_sums(log_softmax(own), 3).items()})


class Remembering(sl.search.Scorer):
    """Its state is the labels so far, and its context some frames. Neither has its time dim beside it."""

    def step(self, labels, state, context):
        latest = sl.expand_dim(sl.cast(labels, "float32"), one := sl.Dim(1))
        state = latest if state is None else sl.concat((state, *state.remaining_dims(labels.dims)), (latest, one))[0]
        weights = sl.reduce_sum(context, axis=context.remaining_dims([*labels.dims, VOCAB]))
        return weights * sl.reduce_sum(state, axis=state.remaining_dims(labels.dims)), state


def test_dims_that_only_the_tensors_of_a_state_and_a_context_name(backend):
    def scorer(batch):
        context, _ = ragged(contexts, batch, VOCAB)
        return Remembering(VOCAB, start_label=START, end_label=None, context=context, gives_rewards=True)

    frames, contexts = random_frames([3, 2], 4), random_frames([2, 3], 3, seed=1)
    found = search(frames, scorer, blank_index=3, beam_size=40, n_best=40)
    for hypotheses, own, context in zip(found, frames, contexts, strict=True):
        sums = ctc_sums(log_softmax(own), 3)
        assert_ranks(hypotheses, {x: p + np.cumsum([START, *x])[:-1] @ context.sum(0)[[*x]] for x, p in sums.items()})


def narrow_search(log_probs, blank, lm, beam_size):
    """The textbook's prefix search, with a dict from prefix to the probabilities of ending in a blank and a label."""
    beam = {(): np.array([1.0, 0.0])}
    for probs in np.exp(log_probs.astype("float64")):
        new = {x: np.array([p.sum() * probs[blank], p[1] * probs[x[-1]] if x else 0]) for x, p in beam.items()}
        for x, p in beam.items():
            for label in set(range(len(probs))) - {blank}:
                new.setdefault((*x, label), np.zeros(2))[1] += (p[0] if x[-1:] == (label,) else p.sum()) * probs[label]
        beam = dict(sorted(new.items(), key=lambda item: -item[1].sum() * np.exp(lm(item[0])))[:beam_size])
    return {x: np.log(p.sum()) + lm([*x, END]) for x, p in beam.items()}


def test_a_narrow_beam_prunes_as_the_textbook_does_whatever_its_batch_mates(backend):
    frames, table = random_frames([14, 5, 9], 4, seed=1), random_table(2, spread=0.5)
    run = functools.partial(search, scorers=lambda _: Table(table), blank_index=3, beam_size=3, n_best=3)
    for together, own in zip(run(frames), frames, strict=True):
        assert_ranks(together, narrow_search(log_softmax(own), 3, functools.partial(table_score, table), 3))
        assert_same(together, run([own])[0])


def test_the_language_model_steps_only_for_new_prefixes_of_running_sequences(backend):
    frames = [np.float32([[0, -np.inf, -np.inf, -np.inf], [-np.inf, -np.inf, -np.inf, 0]] * n) for n in (1, 3)]
    lm = Table(random_table(0))
    found = search(frames, lambda _: lm, blank_index=3, beam_size=4)
    assert [own[0][0] for own in found] == [(0,), (0, 0, 0)]
    assert [shape for shape, _ in lm.calls] == [(2,), (2,), (1,), (1,)]


def test_only_empty_sequences(backend):
    frames, batch = random_frames([0, 0], 3), sl.Dim(2, name="batch")
    logits, time = ragged(frames, batch, VOCAB, feature_dim=VOCAB)
    scorer = sl.search.CtcScorer(logits, spatial_dim=time, blank_index=0, end_label=END)
    by_label = sl.search.beam_search(scorer, batch_dims=[batch], beam_size=2, n_best=2, max_length=3)
    assert search(frames, blank_index=0, beam_size=2, n_best=2) == listed(by_label) == [[((), 0)]] * 2


def test_no_batch_dim_and_no_sequence(backend):
    (frames,), time, classes = random_frames([4], 3), sl.Dim(4, name="time"), sl.Dim(3, name="classes")
    logits = sl.convert_to_tensor(frames, dims=[time, classes], feature_dim=classes)
    run = functools.partial(sl.search.ctc_search, spatial_dim=time, blank_index=0, beam_size=99)
    np.testing.assert_allclose(values(run(logits).scores), max(ctc_sums(log_softmax(frames), 0).values()), atol=1e-5)
    assert values(run(sl.expand_dim(logits, sl.Dim(0, name="batch"))).labels).shape == (0, 0)
