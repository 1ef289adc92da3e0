"""The fused kernels of the losses."""

import itertools
from typing import Any

import numpy as np
import pytest

from seqloom.testing.conformance.checks import Against, in_float64
from seqloom.testing.conformance.references import log_softmax, logsumexp
from seqloom.testing.conformance.samples import INF, INTS, PRECISIONS, OnHost, Values, floats, sample


def test_cross_entropy(against: Against) -> None:
    check = against("cross_entropy", in_float64(lambda x, labels: -log_softmax(x, 1)[np.arange(len(x)), labels]))
    for dtype, label_dtype in zip(PRECISIONS, itertools.cycle(INTS)):
        check(sample(4, 3, dtype=dtype), np.array([2, 0, 2, 1], label_dtype))
    check(floats([200, -200, -INF]), np.array([1]))
    check(sample(0, 3), np.array([], "int32"))


def ctc_loss(
    scores: Values, labels: Values, lengths: Values, label_lengths: Values, *, blank: int, normalize: bool
) -> Any:
    """Adds up the probability of every path that collapses to the labels."""
    losses = []
    for row, frames in enumerate(log_softmax(scores, 2) if normalize else scores):
        paths = [
            path
            for path in itertools.product(range(scores.shape[2]), repeat=lengths[row])
            if [c for c, _ in itertools.groupby(path) if c != blank] == labels[row, : label_lengths[row]].tolist()
        ]
        totals = [frames[range(len(path)), path].sum() for path in paths]
        losses.append(-logsumexp(np.array(totals), [0]) if paths else 0)
    return np.array(losses)


@pytest.mark.parametrize("normalize", [True, False], ids=["logits", "log_probs"])
def test_ctc_loss(against: Against, normalize: bool) -> None:
    check = against("ctc_loss", in_float64(ctc_loss))
    # A repeated label; padded frames; no labels; too few frames for a repetition; no frames.
    labels = np.array([[1, 1], [0, 1], [0, 0], [1, 1], [1, 0]], "int32")
    lengths, label_lengths = np.array([4, 3, 2, 2, 0], "int32"), np.array([2, 2, 0, 2, 1], "int32")
    check(sample(5, 4, 3), labels, lengths.view(OnHost), label_lengths.view(OnHost), blank=2, normalize=normalize)
    check(
        sample(5, 4, 3, dtype="float64"),
        labels.astype("int64") + 1,
        lengths,
        label_lengths,
        blank=0,
        normalize=normalize,
    )
