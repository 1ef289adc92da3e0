"""Choosing the best candidates of each sequence."""

import numpy as np

from seqloom.search.batch import Floats, Ints

# Lower scores count as impossible. A finite floor also keeps -inf from being subtracted from itself.
LOWEST = -1e30
# With fewer groups of labels, NumPy spends more time on starting its loops than in them.
_MIN_GROUPS = 64


def best_extensions(log_probs: Floats, scores: Floats, count: int) -> tuple[Floats, Ints, Ints]:
    """Up to ``count`` of the best sums of ``scores[sequence, parent]`` and ``log_probs[sequence, parent, label]``.

    Gives the sums, parents and labels, each ``[sequences, candidates]`` and best first. Of equal sums, the lower parent
    and then the lower label comes first. Where a sequence has too few candidates, the last sums are -inf.
    """
    rows, width, size = log_probs.shape
    count = min(count, width * size)
    needed = (_floors(log_probs, scores, count) - scores).astype(log_probs.dtype)
    found = (log_probs >= needed[:, :, None]).ravel().nonzero()[0]
    if not found.size:
        return np.full((rows, 1), -np.inf), np.zeros((rows, 1), "int64"), np.zeros((rows, 1), "int64")
    sums, owners = log_probs.take(found) + scores.take(found // size), found // (width * size)
    bounds = owners.searchsorted(np.arange(rows + 1))[:, None]
    places = bounds[:-1] + np.arange(min(count, len(found)))
    chosen = np.lexsort((-sums, owners)).take(places, mode="clip")
    found = found.take(chosen)
    return np.where(places < bounds[1:], sums.take(chosen), -np.inf), found // size % width, found % size


def _floors(log_probs: Floats, scores: Floats, count: int) -> Floats:
    """``[sequences, 1]``: sums that at least ``count`` candidates reach, and seldom many more.

    They come from the best candidate of each group of labels. A group has every n-th label, because neighbours are
    alike in a vocabulary that is sorted by frequency.
    """
    rows, width, size = log_probs.shape
    groups = min(size, max(count, _MIN_GROUPS))
    peaks = log_probs[:, :, : size - size % groups].reshape(rows, width, -1, groups).max(2)
    pool = (peaks + scores[:, :, None]).reshape(rows, -1)
    pool.partition(-count)
    floors = pool[:, -count, None]
    lowered: Floats = np.maximum(floors - 1e-9 * (1 + abs(floors)), LOWEST)  # By more than a subtraction rounds.
    return lowered
