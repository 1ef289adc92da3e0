"""Collecting finished hypotheses, and handing them out as tensors."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from seqloom.ops.support import dim_of_sizes
from seqloom.search.batch import Batch, Floats, from_host
from seqloom.search.pruning import LOWEST
from seqloom.tensor import Dim, Tensor

Hypothesis = tuple[float, Sequence[int]]


@dataclass(frozen=True, kw_only=True)
class Hypotheses:
    """What a search has found. A sequence that has no possible hypothesis gets the score -inf and no labels."""

    labels: Tensor
    """int32 ``[batch dims, beam_dim, spatial_dim]``, without the start label, the prompt and the end label."""
    scores: Tensor
    """float32 ``[batch dims, beam_dim]``."""
    spatial_dim: Dim
    """Its size is the number of labels in each hypothesis."""
    beam_dim: Dim | None
    """Only with ``n_best`` or ``num_samples``. Its size is the number of hypotheses that each sequence has."""


class Ranking:
    """The best finished hypotheses of each sequence, best first. Of equal ones, the earlier comes first."""

    def __init__(self, batch: Batch, n_best: int | None, length_normalization: float) -> None:
        self._batch, self._n_best, self._exponent = batch, n_best, length_normalization
        self._found: list[list[Hypothesis]] = [[] for _ in range(batch.size)]
        self.counts = np.zeros(batch.size, "int64")
        """How many hypotheses have finished."""
        self.to_beat = np.full(batch.size, LOWEST)
        """The score above which another one would be kept."""

    def normalized(self, scores: Floats, lengths: ArrayLike) -> Floats:
        """The scores by which hypotheses of these lengths are ranked."""
        return np.divide(scores, np.maximum(lengths, 1.0) ** self._exponent)

    def add(self, sequence: int, labels: Sequence[int], score: float) -> None:
        """Offer a hypothesis with its normalised score."""
        self.counts[sequence] += 1
        if score > self.to_beat[sequence]:
            found, wanted = self._found[sequence], self._n_best or 1
            bisect.insort(found, (score, labels), key=lambda hypothesis: -hypothesis[0])
            del found[wanted:]
            if len(found) == wanted:
                self.to_beat[sequence] = found[-1][0]

    def result(self, vocab_dim: Dim) -> Hypotheses:
        return as_hypotheses(self._found, self._batch, vocab_dim, several=self._n_best is not None)


def as_hypotheses(found: Sequence[Sequence[Hypothesis]], batch: Batch, vocab_dim: Dim, *, several: bool) -> Hypotheses:
    """Each sequence's scores and labels as tensors, with a beam dim if ``several`` were asked for."""
    counts = np.array([max(len(own), 1) for own in found], "int32")
    shape = (batch.size, int(counts.max(initial=not several)))
    longest = max((len(labels) for own in found for _, labels in own), default=0)
    scores, lengths = np.full(shape, -np.inf, "float32"), np.zeros(shape, "int32")
    padded = np.zeros((*shape, longest), "int32")
    for sequence, own in enumerate(found):
        for rank, (score, labels) in enumerate(own):
            scores[sequence, rank], lengths[sequence, rank] = score, len(labels)
            padded[sequence, rank, : len(labels)] = labels

    def tensor(values: NDArray[np.generic], dims: tuple[Dim, ...], sparse_dim: Dim | None = None) -> Tensor:
        return from_host(values.reshape([dim.width for dim in dims]), dims, sparse_dim, batch.like)

    beam_dim = dim_of_sizes(tensor(counts, batch.dims), "beam") if several else None
    outer = batch.dims if beam_dim is None else (*batch.dims, beam_dim)
    spatial_dim = dim_of_sizes(tensor(lengths, outer), "hypothesis")
    all_labels = tensor(padded, (*outer, spatial_dim), vocab_dim)
    return Hypotheses(labels=all_labels, scores=tensor(scores, outer), spatial_dim=spatial_dim, beam_dim=beam_dim)
