"""What a user is told who misuses a search."""

import itertools
import types

import numpy as np
import pytest

import seqloom as sl
from seqloom.errors import ArgumentError, DimError, DTypeError
from tests.core.nn.support import FEATURE
from tests.core.search.support import END, START, VOCAB, Table, listed, prompts, ragged, random_table, tiny_decoder

BATCH, TABLE = sl.Dim(2, name="batch"), random_table(0)


class Stepping(sl.search.Scorer):
    def __init__(self, step):
        super().__init__(VOCAB, start_label=START, end_label=END)
        self.function = step

    def step(self, labels, state, context):
        return self.function()


class Uninitialised(Stepping):
    def __init__(self):
        pass


def beam(scorers=None, **options):
    options = {"batch_dims": [BATCH], "beam_size": 2, "max_length": 3} | options
    return sl.search.beam_search(Table(TABLE) if scorers is None else scorers, **options)


def sample(**options):
    return sl.search.sample(Table(TABLE), batch_dims=[BATCH], max_length=3, **options)


def changing(state):
    """A scorer whose state is a function of the number of its call."""
    calls = itertools.count(1)
    return Stepping(lambda: (sl.zeros([VOCAB]), state(next(calls))))


def frames(value=0.0, feature_dim=VOCAB):
    return ragged([np.full((n, 3), value) for n in (2, 1)], BATCH, VOCAB, feature_dim=feature_dim)


def ctc(given=None, **options):
    logits, time = given or frames()
    return sl.search.ctc_search(logits, **{"spatial_dim": time, "blank_index": 0, "beam_size": 2} | options)


def transducer(given=None, **options):
    encoded, time = given or frames()
    model = {"predict": lambda labels, state: (sl.cast(labels, "float32"), None), "joint": sl.add, "vocab_dim": VOCAB}
    return sl.search.transducer_search(
        encoded, **{"spatial_dim": time, "blank_index": 0, "beam_size": 2} | model | options
    )


def ctc_scorer(**options):
    logits, time = frames()
    return sl.search.CtcScorer(logits, **{"spatial_dim": time, "blank_index": 0, "end_label": END} | options)


def decoder_scorer(decoder, encoded=None, spatial_dim=None):
    return sl.search.DecoderScorer(decoder, encoded, spatial_dim=spatial_dim, start_label=START, end_label=END)


def of_size(labels):
    return Table(random_table(0, labels=labels), vocab=sl.Dim(labels, name="other"), end_label=None)


def named(labels):
    return Table(TABLE, vocab=sl.Dim(3, name="named", vocab=types.SimpleNamespace(labels=list(labels))))


MISUSES = [
    (lambda: beam([]), ArgumentError, "at least one scorer"),
    (lambda: beam(Table(TABLE, weight=0)), ArgumentError, "weight is not 0"),
    (lambda: beam(tiny_decoder()), DTypeError, "got a TransformerDecoder. Wrap"),
    (lambda: beam([Table(TABLE), of_size(4)]), DimError, r"labels 'other'\(4\), which do not fit 'vocab'\(3\)"),
    (lambda: beam([named("abc"), named("acb")]), DimError, "'c' as label 1 .* that is 'b'"),
    (lambda: beam([Table(TABLE), Table(TABLE, end_label=0)]), ArgumentError, "same end_label, but have 0 and 2"),
    (lambda: beam(Table(TABLE * np.nan)), ArgumentError, "the scorer Table gave scores that are NaN"),
    (lambda: beam(Table(TABLE + np.inf)), ArgumentError, r"NaN or \+inf"),
    (lambda: beam(Table(TABLE, start_label=None), prompt=prompts([[0], []], BATCH)), ArgumentError, "needs a prompt"),
    (lambda: beam(Table(TABLE + 2)), ArgumentError, "no log-probability is above 0. Apply sl.log_softmax"),
    (lambda: beam(Table(np.exp(TABLE), weight=-1)), ArgumentError, "Table gave the score 0"),
    (lambda: beam(Uninitialised()), DTypeError, "Uninitialised has to call super"),
    (lambda: beam(batch_dims=[BATCH, BATCH]), DimError, "a dim twice"),
    (lambda: beam(ctc_scorer(), batch_dims=[]), DimError, "'batch'.* which the search's batch_dims lack"),
    (lambda: beam(beam_size=0), ArgumentError, "beam_size must be an integer from 1 up"),
    (lambda: beam(n_best=3), ArgumentError, "needs a beam_size of at least 3"),
    (lambda: beam(length_normalization=-1), ArgumentError, "length_normalization must be a number from 0 up"),
    (lambda: beam(max_length=-1), ArgumentError, "max_length must not be negative"),
    (lambda: beam(max_length=None), ArgumentError, "max_length must be an integer"),
    (lambda: beam(max_length=sl.ones([BATCH])), DTypeError, "needs integer max_length"),
    (lambda: beam(max_length=sl.ones([VOCAB], dtype="int32")), DimError, "max_length has the dims"),
    (lambda: beam(batch_dims=[BATCH, frames()[1]]), DimError, "because it has padding"),
    (lambda: beam(prompt=prompts([[0], [3]], BATCH)), DimError, "the prompt has the label 3"),
    (lambda: beam(prompt=prompts([[0], [1]], BATCH, FEATURE)), DimError, "the prompt has the labels 'feature'"),
    (lambda: beam(prompt=[0, 1]), DimError, "a prompt must be a tensor"),
    (lambda: beam(Table(random_table(0, 2), [BATCH]), batch_dims=[]), DimError, "name the batch's dims"),
    (lambda: beam(Stepping(lambda: (sl.zeros([BATCH, VOCAB]), None))), DimError, "as a scorer's context"),
    (lambda: beam(Stepping(lambda: sl.zeros([VOCAB]))), DTypeError, "must return a tensor and the new state"),
    (lambda: beam(Stepping(lambda: (sl.zeros([VOCAB]), [np.zeros(2)]))), DTypeError, "ndarray in its state"),
    (lambda: Table(TABLE, start_label=3), ArgumentError, "start_label must be a label of 'vocab'"),
    (lambda: Table(TABLE, end_label=-1), ArgumentError, "end_label must be a label"),
    (lambda: Table(TABLE, weight=np.nan), ArgumentError, "weight must be a finite number"),
    (lambda: Table(TABLE, start_label=""), ArgumentError, "from 0 to 2, but is ''"),
    (lambda: decoder_scorer(tiny_decoder(FEATURE)), ArgumentError, "encoder's"),
    (lambda: decoder_scorer(tiny_decoder(VOCAB), frames()[0], VOCAB), DimError, "DecoderScorer .* is the feature dim"),
    (lambda: decoder_scorer(sl.Linear(VOCAB, VOCAB)), DTypeError, "needs a TransformerDecoder, but got a Linear"),
    (lambda: sample(temperature=-1), ArgumentError, "temperature"),
    (lambda: sample(top_k=0), ArgumentError, "top_k"),
    (lambda: sample(top_p=0), ArgumentError, "top_p"),
    (lambda: sample(seed=-1), ArgumentError, "seed must not be negative"),
    (lambda: sample(seed=2**64), ArgumentError, "seed must be an integer below"),
    (lambda: sample(seed=1), ArgumentError, "a seed for each sequence, but got one for all of 'batch'"),
    (lambda: sample(seed=sl.convert_to_tensor(1)), ArgumentError, "every batch would get the same"),
    (lambda: ctc(scorers=changing(lambda n: [None] * n)), DTypeError, "different nestings"),
    (lambda: ctc(scorers=changing(lambda n: sl.zeros([sl.Dim(n), sl.Dim(n)]))), DimError, "stand for each other"),
    (lambda: ctc(frames(np.nan)), ArgumentError, "the CTC model gave scores that are NaN"),
    (lambda: ctc(frames(feature_dim=None)), DimError, "Assign its feature_dim"),
    (lambda: ctc(spatial_dim=FEATURE), DimError, "'feature'"),
    (lambda: ctc(spatial_dim=BATCH), DimError, "ctc_search .* which is the batch dim"),
    (lambda: ctc(spatial_dim=VOCAB), DimError, "ctc_search .* which is the feature dim"),
    (lambda: ctc((frames(), BATCH)), DTypeError, "needs a seqloom Tensor, but got a tuple"),
    (lambda: ctc(frames([0.2, 0, 0.8])), ArgumentError, "the CTC model gave probabilities"),
    (lambda: ctc(scorers=Table(TABLE + 2)), ArgumentError, "gives_rewards=True"),
    (lambda: ctc(blank_index=3), ArgumentError, "blank_index must be a label .* from -3 to 2, but is 3"),
    (lambda: ctc(scorers=of_size(2)), DimError, "only if it is the last class"),
    (lambda: ctc(scorers=Table(TABLE, start_label=None)), ArgumentError, "needs a start_label"),
    (lambda: transducer(frames(np.nan)), ArgumentError, "joint gave scores that are NaN"),
    (lambda: transducer(frames([0.2, 0, 0.8])), ArgumentError, "joint gave probabilities"),
    (lambda: transducer(joint=lambda *both: both), DTypeError, "joint must return a tensor"),
    (lambda: transducer(initial_state=sl.State()), DTypeError, "initial_state a function"),
    (lambda: transducer(blank_index=-4), ArgumentError, "blank_index must be a label .* but is -4"),
    (lambda: transducer(max_labels_per_frame=0), ArgumentError, "max_labels_per_frame"),
    (lambda: transducer(scorers=of_size(4)), DimError, "one vocabulary"),
    (lambda: transducer(predict=lambda labels, state: labels), DTypeError, "predict must return a tensor and"),
]


@pytest.mark.parametrize(("call", "error", "message"), MISUSES, ids=[message for _, _, message in MISUSES])
def test_misuse(backend, call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_negative_blank_index_counts_from_the_end(backend):
    given = frames([0.5, 2, 1])
    logits, time = given

    def by_scorer(_, blank_index):
        return beam(sl.search.CtcScorer(logits, spatial_dim=time, blank_index=blank_index, end_label=0))

    for search in (ctc, transducer, by_scorer):
        assert listed(search(given, blank_index=-1)) == listed(search(given, blank_index=2))
        assert listed(search(given, blank_index=-1)) != listed(search(given, blank_index=1))


def test_a_score_may_be_the_same_for_all_hypotheses(backend):
    scorer = Stepping(lambda: (sl.convert_to_tensor(np.float32([-1, -2, -9]), dims=[VOCAB]), None))
    assert listed(beam(scorer)) == [[((0, 0, 0), -3)]] * 2


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_probabilities_in_half_precision_are_refused(backend, dtype):
    if dtype == "bfloat16" and sl.get_backend().name == "numpy":
        pytest.skip("NumPy has no bfloat16")
    probabilities, time = frames(1 / 3)
    with pytest.raises(ArgumentError, match="gave probabilities"):
        ctc((sl.cast(probabilities, dtype), time))


def test_a_decoder_scorer_can_give_rewards(backend):
    class Rewarding(sl.search.DecoderScorer):
        def read(self, *arguments):
            log_probs, state = super().read(*arguments)
            return log_probs + 10, state

    decoder, options = tiny_decoder(), {"start_label": START, "end_label": END}
    with pytest.raises(ArgumentError, match="gives_rewards"):
        beam(Rewarding(decoder, **options))
    scores = beam(Rewarding(decoder, **options, gives_rewards=True)).scores
    assert scores.backend.to_numpy(scores.raw_tensor).min() > 0
