"""Packed sequences as a few padded batches of similar lengths.

Attention needs rectangular arrays, and its cost grows with the square of their width. Padding each group only to its
own longest sequence removes most of that waste, at the price of one call per group.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqloom.backend import Array, Backend
from seqloom.tensor.packing import Packing

# In products of a query's and a key's feature: what one more group costs, and what copying one position costs.
_COST_OF_A_GROUP = 300_000
_COST_OF_A_POSITION = 16


def group_by_length(queries: NDArray[Any], keys: NDArray[Any], features: int) -> list[NDArray[Any]]:
    """The indices of the sequences in each group. Those without queries are in none."""

    def costs(members: NDArray[Any]) -> NDArray[Any]:
        """That of each prefix as a group."""
        rows, columns = (np.maximum.accumulate(n[members].astype("int64")) for n in (queries, keys))
        return np.arange(1, len(members) + 1) * features * (rows * columns + _COST_OF_A_POSITION * (rows + columns))

    def divide(members: NDArray[Any]) -> list[NDArray[Any]]:
        heads, tails = costs(members), costs(members[::-1])[::-1]
        if len(members) > 1:
            cut = int(np.argmin(heads[:-1] + tails[1:])) + 1
            if heads[cut - 1] + tails[cut] + _COST_OF_A_GROUP < heads[-1]:
                return divide(members[:cut]) + divide(members[cut:])
        return [members]

    order = np.argsort(queries, kind="stable")
    return divide(order[queries[order] > 0])


class LengthGroups:
    """Moves the rows of one packing into given groups of sequences, none of which is empty, and back."""

    def __init__(self, packing: Packing, groups: Sequence[NDArray[Any]], backend: Backend, device: str) -> None:
        lengths = packing.frames.values.astype("int64")
        starts = np.cumsum(lengths) - lengths
        self.backend = backend
        self.shapes = [(len(members), int(lengths[members].max())) for members in groups]
        self.masks: list[Array | None] = []
        """For each group with padding, its real positions as ``[sequences, 1, 1, width]``."""
        rows, real = [], []
        for members, (_, width) in zip(groups, self.shapes, strict=True):
            mask = np.arange(width) < lengths[members, None]
            # The padding repeats the sequence's own first row, so nothing of a batch mate can reach a result.
            rows.append((starts[members, None] + np.arange(width) * mask).ravel())
            real.append(mask.ravel())
            self.masks.append(None if mask.all() else backend.from_numpy(mask[:, None, None], device))
        sources, places = np.concatenate(rows), np.flatnonzero(np.concatenate(real))
        self._sources = backend.from_numpy(sources, device)
        self._places = backend.from_numpy(places[np.argsort(sources[places])], device)

    def split(self, raw: Array) -> list[Array]:
        """Turn ``[rows, heads, features]`` into ``[sequences, heads, width, features]`` for each group."""
        backend, inner = self.backend, self.backend.shape(raw)[1:]
        parts = backend.split(backend.take(raw, self._sources, 0), [count * width for count, width in self.shapes], 0)
        pairs = zip(parts, self.shapes, strict=True)
        return [backend.transpose(backend.reshape(part, (*shape, *inner)), (0, 2, 1, 3)) for part, shape in pairs]

    def join(self, parts: Sequence[Array]) -> Array:
        """The inverse of ``split``."""
        backend, rows = self.backend, []
        for part in parts:
            count, heads, width, features = backend.shape(part)
            rows.append(backend.reshape(backend.transpose(part, (0, 2, 1, 3)), (count * width, heads, features)))
        return backend.take(backend.concat(rows, 0) if len(rows) > 1 else rows[0], self._places, 0)
