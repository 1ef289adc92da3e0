"""Tiny models whose scores plain Python can look up, and enumeration of everything that they can give."""

import itertools

import numpy as np

import seqloom as sl
from tests.core.nn.support import time_dim, values

VOCAB, CODES = sl.Dim(3, name="vocab"), sl.Dim(17, name="codes")
START, END = 1, 2


def log_softmax(x):
    return x - np.logaddexp.reduce(x, -1, keepdims=True)


def code_of(labels):
    """A number that depends on every label and on their order."""
    code = 0
    for label in labels:
        code = (code * 5 + label + 1) % CODES.dimension
    return code


def next_code(labels, code):
    code = (labels + 1 if code is None else code * 5 + labels + 1) % CODES.dimension
    return sl.set_sparse_dim(code, CODES)


def random_table(seed, *outer, labels=3, spread=1.5):
    return log_softmax(spread * np.random.default_rng(seed).normal(size=(*outer, 17, labels))).astype("float32")


class Table(sl.search.Scorer):
    """Looks its scores up by the code of the prefix, in one table or in one for each sequence."""

    def __init__(self, table, batch_dims=(), vocab=VOCAB, start_label=START, end_label=END, **options):
        context = sl.convert_to_tensor(table, dims=[*batch_dims, CODES, vocab])
        super().__init__(vocab, start_label=start_label, end_label=end_label, context=context, **options)
        self.calls = []

    def step(self, labels, state, context):
        self.calls.append((values(labels).shape, values(context).shape[:-2]))
        state = next_code(labels, state)
        return sl.gather(context, indices=state), state


def table_score(table, labels, prefix=(START,)):
    return sum(float(table[code_of([*prefix, *labels[:i]]), label]) for i, label in enumerate(labels))


def strings(alphabet, longest):
    return [labels for n in range(longest + 1) for labels in itertools.product(alphabet, repeat=n)]


def enumerated(score, max_length, exponent=0.0):
    """Every hypothesis of a search that ends with END or is cut off, given the ``score`` of all its scored labels."""
    scored = {labels: labels if len(labels) == max_length else (*labels, END) for labels in strings([0, 1], max_length)}
    return {labels: score(own) / max(len(own), 1) ** exponent for labels, own in scored.items()}


def ctc_sums(log_probs, blank):
    """The log-probability of each label sequence, from all alignments."""
    sums = {}
    for path in itertools.product(range(log_probs.shape[1]), repeat=len(log_probs)):
        labels = tuple(label for label, _ in itertools.groupby(path) if label != blank)
        sums[labels] = np.logaddexp(sums.get(labels, -np.inf), log_probs[range(len(path)), path].sum(dtype="float64"))
    return sums


def ragged(rows, batch, *inner, filler=np.nan, dtype="float32", **roles):
    """Sequences as a tensor with ``filler`` in the padding, and their dim."""
    time = time_dim([len(row) for row in rows], batch)
    padded = np.full((len(rows), time.width, *(dim.dimension for dim in inner)), filler, dtype)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return sl.convert_to_tensor(padded, dims=[batch, time, *inner], **roles), time


def prompts(rows, batch, vocab=VOCAB):
    return ragged(rows, batch, filler=99, dtype="int32", sparse_dim=vocab)[0]


def per_sequence(numbers, batch):
    return sl.convert_to_tensor(np.array(numbers, "int32"), dims=[batch])


def listed(found):
    """For each sequence, its hypotheses as pairs of labels and score."""
    labels, scores, lengths = (values(x) for x in (found.labels, found.scores, found.spatial_dim.get_size_tensor()))
    if found.beam_dim is None:
        return [[(tuple(own[:n].tolist()), score)] for own, n, score in zip(labels, lengths, scores, strict=True)]
    counts = values(found.beam_dim.get_size_tensor())
    return [
        [(tuple(labels[i, j, : lengths[i, j]].tolist()), scores[i, j]) for j in range(count)]
        for i, count in enumerate(counts)
    ]


def assert_ranks(hypotheses, expected, count=None):
    """They are the ``count`` best possible ones of a dict of scores, by default all, in order."""
    best = sorted((score for score in expected.values() if score > -np.inf), reverse=True)[:count]
    assert len(dict(hypotheses)) == len(hypotheses) == len(best)
    np.testing.assert_allclose([score for _, score in hypotheses], best, atol=1e-4)
    np.testing.assert_allclose([expected[labels] for labels, _ in hypotheses], best, atol=1e-4)


def assert_same(hypotheses, others):
    assert [labels for labels, _ in hypotheses] == [labels for labels, _ in others]
    np.testing.assert_allclose([score for _, score in hypotheses], [score for _, score in others], atol=1e-4)


def tiny_decoder(encoder_dim=None, **options):
    decoder = sl.models.TransformerDecoder(
        encoder_dim, VOCAB, sl.Dim(8, name="model"), **{"num_layers": 1, "num_heads": 2, "ff_dim": 8} | options
    )
    rng = np.random.default_rng(0)
    for parameter in decoder.parameters():
        noise = rng.normal(0, 0.5, [dim.dimension for dim in parameter.dims]).astype("float32")
        parameter.assign(sl.convert_to_tensor(noise, dims=parameter.dims))
    return decoder


def decoder_score(decoder, longest, frames=None, prefix=(START,)):
    """The score of up to ``longest`` labels, from one call of the decoder on all whole sequences."""
    inputs = list(itertools.product(range(3), repeat=longest - 1))
    rows, time = sl.Dim(len(inputs), name="rows"), sl.Dim(len(prefix) + longest - 1, name="time")
    source = np.array([[*prefix, *labels] for labels in inputs], "int32")
    encoder = None
    if frames is not None:
        axis = sl.Dim(len(frames), name="frames")
        encoder = decoder.transform_encoder(sl.convert_to_tensor(frames, dims=[axis, decoder.encoder_dim]), axis=axis)
    logits, _ = decoder(
        sl.convert_to_tensor(source, dims=[rows, time], sparse_dim=VOCAB),
        spatial_dim=time,
        state=decoder.default_initial_state(batch_dims=[rows]),
        encoder=encoder,
    )
    table = dict(zip(inputs, log_softmax(values(logits, rows, time, VOCAB))[:, len(prefix) - 1 :], strict=True))
    return lambda labels: table[(*labels, *[0] * longest)[: longest - 1]][range(len(labels)), list(labels)].sum()
