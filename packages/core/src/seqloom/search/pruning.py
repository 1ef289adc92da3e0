"""Choosing the best candidates of each sequence."""

import numpy as np

from seqloom.search.batch import Floats, Ints

# Lower scores count as impossible. A finite floor also keeps -inf from being subtracted from itself.
_LOWEST = -1e30


def best_extensions(log_probs: Floats, scores: Floats, count: int) -> tuple[Floats, Ints, Ints]:
    """Up to ``count`` of the best sums of ``scores[sequence, parent]`` and ``log_probs[sequence, parent, label]``.

    Gives the sums, parents and labels, each ``[sequences, candidates]`` and best first. Of equal sums, the lower parent
    and then the lower label comes first. Where a sequence has fewer candidates than another, its sums are -inf.
    """
    # The leading parent's candidates and the others' best ones give a floor, above which few are left to sort.
    peaks, sequences = log_probs.max(2) + scores, np.arange(len(scores))
    leaders = sequences, peaks.argmax(1)
    peaks[leaders] = -np.inf
    pool = np.concatenate([log_probs[leaders] + scores[leaders][:, None], peaks], 1)
    floors = np.partition(pool, -count)[:, -count] if count <= pool.shape[1] else np.full(len(scores), _LOWEST)
    floors = np.maximum(floors - 1e-9 * (1 + np.abs(floors)), _LOWEST)  # The margin covers the next line's rounding.
    needed = (floors[:, None] - scores).astype(log_probs.dtype)
    owners, parents, labels = np.unravel_index(np.flatnonzero(log_probs >= needed[:, :, None]), log_probs.shape)
    sums = log_probs[owners, parents, labels] + scores[owners, parents]

    chosen, ranks = best_of_each(owners, sums, count)
    places, shape = (owners[chosen], ranks), (len(scores), ranks.max(initial=0) + 1)
    best = np.full(shape, -np.inf), np.zeros(shape, "int64"), np.zeros(shape, "int64")
    best[0][places], best[1][places], best[2][places] = sums[chosen], parents[chosen], labels[chosen]
    return best


def best_of_each(owners: Ints, scores: Floats, count: int) -> tuple[Ints, Ints]:
    """The positions of each owner's ``count`` best scores, by owner and then best first, and their ranks."""
    order = np.lexsort((-scores, owners))
    ranks = ranks_within(owners[order])
    return order[ranks < count], ranks[ranks < count]


def ranks_within(owners: Ints) -> Ints:
    """How many entries before each one have the same owner. The owners are sorted."""
    return np.arange(len(owners)) - np.searchsorted(owners, owners)
