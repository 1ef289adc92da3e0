"""Beam search label by label: against enumeration, alone and in a batch, and what it costs."""

import functools

import numpy as np
import pytest

import seqloom as sl
from seqloom.search.pruning import best_extensions
from tests.core.nn.support import FEATURE, values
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
    enumerated,
    listed,
    log_softmax,
    per_sequence,
    prompts,
    ragged,
    random_table,
    table_score,
    tiny_decoder,
)

BATCH = sl.Dim(3, name="batch")
search = functools.partial(sl.search.beam_search, batch_dims=[BATCH])


@pytest.mark.parametrize("n_best", [None, 3, 100])
@pytest.mark.parametrize(("exponent", "weight"), [(0, 0.4), (0.7, 0.4), (0, -0.8)])
def test_a_wide_beam_finds_what_enumeration_does(backend, exponent, weight, n_best):
    tables, lm, limits = random_table(0, 3), random_table(1), [5, 0, 3]
    scorers = [Table(tables, [BATCH]), Table(lm, start_label=0, weight=weight)]
    options = {"max_length": per_sequence(limits, BATCH), "length_normalization": exponent, "n_best": n_best}
    for found, table, limit in zip(listed(search(scorers, beam_size=100, **options)), tables, limits, strict=True):
        score = lambda x: table_score(table, x) + weight * table_score(lm, x, [0])  # noqa: B023, E731
        assert_ranks(found, enumerated(score, limit, exponent), n_best or 1)


def test_a_reward_keeps_a_hypothesis_alive_that_lags_behind(backend):
    table, reward = random_table(2, spread=0.1), np.tile(np.float32([1.5, 1.5, 0]), (17, 1))
    table[code_of([START])] = np.log([0.01, 0.01, 0.98])
    expected = enumerated(lambda x: table_score(table, x) + table_score(reward, x), 8)
    assert len(max(expected, key=expected.get)) == 8
    scorers = [Table(table), Table(reward, gives_rewards=True)]
    assert_ranks(listed(search(scorers, beam_size=999, max_length=8))[0], expected, 1)


def test_a_reward_may_first_come_after_a_hypothesis_has_finished(backend):
    table, reward = np.log(np.tile(np.float32([0.05, 0.05, 0.9]), (17, 1))), np.zeros((17, 3), "float32")
    reward[code_of([START, 0]), 1] = 20
    found = search([Table(table), Table(reward, gives_rewards=True)], beam_size=9, max_length=3)
    assert listed(found)[0][0] == ((0, 1), pytest.approx(np.log(0.05 * 0.05 * 0.9) + 20))


@pytest.mark.parametrize("packing", [False, True])
def test_a_decoder_with_prompts_and_a_language_model(backend, packing):
    decoder, lm, rng = tiny_decoder(FEATURE), tiny_decoder(), np.random.default_rng(0)
    frames = [rng.normal(size=(n, 6)).astype("float32") for n in (4, 1, 2)]
    encoded, time = ragged(frames, BATCH, FEATURE)
    given, limits = [[0], [1, END, 0], [1, 1]], [2, 3, 3]
    with sl.switches_ctx(packing=packing):
        scorers = [
            sl.search.DecoderScorer(decoder, encoded, spatial_dim=time, start_label=START, end_label=END),
            sl.search.DecoderScorer(lm, start_label=None, end_label=END, weight=0.5),
        ]
        found = search(
            scorers, beam_size=20, n_best=20, max_length=per_sequence(limits, BATCH), prompt=prompts(given, BATCH)
        )
    for i, hypotheses in enumerate(listed(found)):
        own, other = decoder_score(decoder, 3, frames[i], [START, *given[i]]), decoder_score(lm, 3, None, given[i])
        assert_ranks(hypotheses, enumerated(lambda x: own(x) + 0.5 * other(x), limits[i]))  # noqa: B023


@pytest.mark.parametrize("attention", [sl.RotaryPosCausalSelfAttention, sl.RelPosCausalSelfAttention])
def test_long_hypotheses_have_the_scores_of_whole_sequences(backend, attention):
    lm, given = tiny_decoder(layer_opts={"self_att": attention}), [[0, 1, 1], [2, 0], [1, 0, 0, 2]]
    scorer = sl.search.DecoderScorer(lm, start_label=None, end_label=None)
    limits, prompt = per_sequence([4, 12, 7], BATCH), prompts(given, BATCH)
    found = listed(search(scorer, beam_size=3, n_best=3, max_length=limits, prompt=prompt))
    rows = sl.Dim(9, name="rows")
    whole = [
        ([*own, *labels], len(own), score) for own, best in zip(given, found, strict=True) for labels, score in best
    ]
    labels = prompts([own for own, _, _ in whole], rows).copy_masked(0)
    logits, _ = lm(labels, spatial_dim=labels.dims[1], state=lm.default_initial_state(batch_dims=[rows]))
    for log_probs, (own, start, score) in zip(log_softmax(values(logits, *labels.dims, VOCAB)), whole, strict=True):
        np.testing.assert_allclose(score, log_probs[range(start - 1, len(own) - 1), own[start:]].sum(), atol=1e-4)


def test_a_state_may_share_a_dim_with_the_context(backend):
    class Decaying(sl.search.Scorer):
        def initial_state(self, batch_dims, context):
            return sl.ones([*batch_dims, context.time])

        def step(self, labels, state, context):
            state = state * (0.5 + sl.cast(labels, "float32") / 4)
            return sl.matmul(state, context.frames, reduce=context.time), state

    frames = [-np.random.default_rng(n).random((n, 3)) for n in (4, 1, 2)]
    (encoded, time), limits = ragged(frames, BATCH, VOCAB), [1, 4, 2]
    scorer = Decaying(VOCAB, start_label=START, end_label=END, context=sl.State(frames=encoded, time=time))
    found = search(scorer, beam_size=40, n_best=40, max_length=per_sequence(limits, BATCH))
    for hypotheses, own, limit in zip(listed(found), frames, limits, strict=True):
        score = lambda x: np.cumprod(0.5 + np.array([START, *x[:-1]]) / 4) @ own.sum(0)[list(x)]  # noqa: B023, E731
        assert_ranks(hypotheses, enumerated(score, limit))


@pytest.mark.parametrize(("classes", "blank"), [(4, 3), (3, END), (3, 0)])
def test_joint_ctc_and_attention(backend, classes, blank):
    rng, tables, dim = np.random.default_rng(0), random_table(0, 3), sl.Dim(classes, name="classes")
    frames = [rng.normal(size=(n, classes)).astype("float32") for n in (2, 5, 0)]
    logits, time = ragged(frames, BATCH, dim, feature_dim=dim)
    ctc = sl.search.CtcScorer(logits, spatial_dim=time, blank_index=blank, end_label=END, vocab_dim=VOCAB, weight=0.3)
    found = search([Table(tables, [BATCH], weight=0.7), ctc], beam_size=50, n_best=50, max_length=4)
    for hypotheses, table, own in zip(listed(found), tables, frames, strict=True):
        sums = ctc_sums(log_softmax(own), blank)

        def score(x, sums=sums, table=table):
            fits = [p for labels, p in sums.items() if (labels == x[:-1] if x[-1] == END else labels[:4] == x)]
            return 0.7 * table_score(table, x) + 0.3 * np.logaddexp.reduce([-np.inf, *fits])

        assert_ranks(hypotheses, enumerated(score, 4))


def test_the_ctc_scorer_agrees_with_the_loss_on_long_and_peaky_input(backend):
    rng, dim, batch = np.random.default_rng(0), sl.Dim(4, name="classes"), sl.Dim(2, name="batch")
    frames = [rng.normal(0, 20, (n, 4)) - [0, 0, np.inf, 0] for n in (30, 22)]
    logits, time = ragged(frames, batch, dim, feature_dim=dim)
    ctc = sl.search.CtcScorer(logits, spatial_dim=time, blank_index=3, end_label=END)
    found = sl.search.beam_search(ctc, batch_dims=[batch], beam_size=3, max_length=40)
    loss = sl.ctc_loss(
        logits=sl.maximum(logits, -1e3),
        targets=found.labels,
        input_spatial_dim=time,
        targets_spatial_dim=found.spatial_dim,
        blank_index=3,
    )
    assert found.spatial_dim.width > 8
    np.testing.assert_allclose(values(found.scores), -values(loss), atol=1e-3)


@pytest.mark.parametrize("exponent", [0, 1])
def test_a_beam_of_one_is_greedy(backend, exponent):
    batch, tables = sl.Dim(12, name="batch"), random_table(3, 12)
    options = {"batch_dims": [batch], "beam_size": 1, "max_length": 6, "length_normalization": exponent}
    for ((found, _),), table in zip(listed(search(Table(tables, [batch]), **options)), tables, strict=True):
        labels = []
        while len(labels) < 6 and (label := table[code_of([START, *labels])].argmax()) != END:
            labels.append(label)
        assert found == tuple(labels)


@pytest.mark.parametrize("ties", [False, True])
def test_a_narrow_beam_does_not_depend_on_batch_mates(backend, ties):
    def run(which):
        batch = sl.Dim(len(which), name="batch")
        limit, prompt = per_sequence(limits[which], batch), prompts([given[i] for i in which], batch)
        options = {"beam_size": 2, "n_best": 2, "length_normalization": 1, "max_length": limit, "prompt": prompt}
        return listed(search(Table(tables[which], [batch]), batch_dims=[batch], **options))

    tables, limits, given = random_table(4, 4), np.array([9, 2, 7, 8]), [[], [0, 1, 1], [1], [0, 0]]
    tables = np.floor(tables) if ties else tables
    for i, together in enumerate(run([0, 1, 2, 3])):
        assert_same(together, run([i])[0])


def test_finished_sequences_leave_the_labels_and_the_context(backend):
    tables = random_table(5, 3)
    tables[..., END] = -np.inf
    tables[1, code_of([START, 0])] = tables[1, code_of([START, 1])] = [-9, -9, 0]
    scorer = Table(tables, [BATCH])
    search(scorer, beam_size=2, max_length=per_sequence([3, 50, 5], BATCH))
    assert scorer.calls == [((3, 1), (3,)), ((3, 2), (3,)), ((2, 2), (2,)), ((1, 2), (1,)), ((1, 2), (1,))]


def test_the_encoder_shrinks_to_the_longest_sequence_that_is_left(backend):
    class Watched(sl.search.DecoderScorer):
        def step(self, labels, state, context):
            keys = context["0"].cross_att
            shapes.append((labels.dims[0].dimension, keys.kv_axis.width, values(keys.k).size // 8))
            return super().step(labels, state, context)

    shapes, (encoded, time) = [], ragged([np.ones((n, 6)) for n in (5, 2, 3)], BATCH, FEATURE)
    scorer = Watched(tiny_decoder(FEATURE), encoded, spatial_dim=time, start_label=START, end_label=None)
    search(scorer, beam_size=2, max_length=per_sequence([1, 3, 2], BATCH))
    assert shapes == [(3, 5, 15), (2, 3, 6), (1, 2, 2)]


def test_a_result_can_be_trained_on(training_backend):
    lm = tiny_decoder()
    found = search(sl.search.DecoderScorer(lm, start_label=START, end_label=None), beam_size=2, max_length=2)
    table = sl.convert_to_tensor(np.float32([1, 2, 3]), dims=[VOCAB])
    sl.set_requires_gradient(table)
    total = sl.reduce_sum(sl.gather(table, indices=found.labels) * found.scores, axis=found.labels.dims)
    expected = np.bincount(values(found.labels).ravel(), values(found.scores).repeat(2), 3)
    np.testing.assert_allclose(values(sl.gradient(total, table)), expected, atol=1e-5)


def test_half_precision_keeps_close_logits_apart(backend):
    decoder, logits = tiny_decoder(share_embedding=False, logits_with_bias=True), np.float16([0, 1e-4, 0])
    decoder.logits.weight.assign(0)
    decoder.logits.bias.assign(logits)
    scorer = sl.search.DecoderScorer(decoder.to(dtype="float16"), start_label=START, end_label=END)
    ((labels, score),) = listed(search(scorer, beam_size=1, max_length=2))[0]
    assert labels == (1, 1) and score == pytest.approx(2 * log_softmax(logits.astype("float64"))[1], abs=1e-6)


def test_any_number_of_batch_dims(backend):
    outer, tables = sl.Dim(2, name="outer"), random_table(6, 2, 3)
    found = search(Table(tables, [outer, BATCH]), batch_dims=[BATCH, outer], beam_size=20, max_length=3)
    assert found.labels.dims == (BATCH, outer, found.spatial_dim) and found.labels.sparse_dim == VOCAB
    best = [[max(enumerated(functools.partial(table_score, t), 3).values()) for t in row] for row in tables]
    np.testing.assert_allclose(values(found.scores, outer, BATCH), best, atol=1e-5)
    alone = search(Table(tables[1, 2]), batch_dims=[], beam_size=20, max_length=3)
    np.testing.assert_allclose(values(alone.scores), best[1][2], atol=1e-5)


def test_no_sequence_and_no_possible_hypothesis(backend):
    scorer = Table(np.full((17, 3), -np.inf, "float32"))
    nothing = search(scorer, batch_dims=[sl.Dim(0, name="batch")], beam_size=2, n_best=2, max_length=3)
    assert values(nothing.labels).shape == (0, 0, 0) and not scorer.calls
    for n_best in (None, 2):
        assert listed(search(scorer, beam_size=2, n_best=n_best, max_length=3)) == [[((), -np.inf)]] * 3


@pytest.mark.parametrize("seed", range(20))
def test_pruning_equals_a_stable_sort(seed):
    rng = np.random.default_rng(seed)
    shape, count = rng.integers(1, [7, 7, 7 if seed % 2 else 300]), rng.integers(1, 12 if seed % 5 else 99)
    log_probs, scores = rng.normal(size=shape).round(seed % 3).astype("float32"), rng.normal(size=shape[:2]).round(1)
    log_probs[rng.random(shape) < 0.3], scores[rng.random(shape[:2]) < 0.2] = -np.inf, -np.inf
    sums = (log_probs + scores[..., None]).reshape(shape[0], -1)
    for own, best, parents, labels in zip(sums, *best_extensions(log_probs, scores, count), strict=True):
        order = [i for i in np.argsort(-own, kind="stable")[:count] if own[i] > -np.inf]
        assert (parents * shape[2] + labels)[best > -np.inf].tolist() == order
        assert best[: len(order)].tolist() == own[order].tolist()
