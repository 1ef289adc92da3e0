"""Which slots of a decoder's cache hold the past of each hypothesis.

All layers of a decoder go through the same steps and reorderings. So the functions here remember their last results,
and the layers come to share one ``Ancestry``.
"""

from __future__ import annotations

import functools
import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Values: TypeAlias = NDArray[Any]

# Hypotheses that share a row each attend over all of its slots. That pays if they are few, and have enough in common.
MAX_SHARERS = 32
MAX_SLOTS_PER_POSITION = 0.75
# New rows have room for this many steps, and for this share of their slots on top.
SPARE_STEPS = 8
SPARE_SHARE = 0.25

_OWN_SLOT = np.eye(MAX_SHARERS, dtype=bool)
_remembered = functools.lru_cache(maxsize=4)


class Ancestry:
    """Hypotheses in a cache of ``count`` rows with ``capacity`` slots each. It never changes.

    ``rows`` has the shape of the hypotheses, such as ``[batch, beam]``, and gives the row of each. ``visible`` is
    ``[hypotheses, used slots]``, and true at the positions of each, which are in the order of the slots. They are
    ``in_order`` if the first ``sharers`` of them are in the first row, as many in the second, and so on.
    """

    def __init__(self, count: int, capacity: int, rows: Values, visible: Values, *, in_order: bool = True) -> None:
        self.count, self.capacity, self.rows, self.visible, self.in_order = count, capacity, rows, visible, in_order
        self.used, self.sharers = visible.shape[1], rows.size // count
        self.extensible = in_order and self.used + self.sharers <= capacity
        """Whether a step fits into the rows as they are."""


def _capacity(used: int, sharers: int) -> int:
    return used + int(SPARE_SHARE * used) + SPARE_STEPS * sharers


@_remembered
def unrelated(shape: tuple[int, ...], lengths: tuple[int, ...], width: int) -> Ancestry:
    """Each hypothesis in a row of its own, of whose first ``width`` slots it has as many as its length says."""
    rows = np.arange(len(lengths)).reshape(shape)
    return Ancestry(len(lengths), _capacity(width, 1), rows, np.arange(width) < np.array(lengths)[:, None])


@_remembered
def extended(past: Ancestry) -> Ancestry:
    """One step after an ``extensible`` one. Each hypothesis gets one of the next slots of its row."""
    visible = np.empty((past.rows.size, past.used + past.sharers), bool)
    visible[:, : past.used] = past.visible
    visible.reshape(past.count, past.sharers, -1)[:, :, past.used :] = _OWN_SLOT[: past.sharers, : past.sharers]
    return Ancestry(past.count, past.capacity, past.rows, visible)


@_remembered
def chosen(
    past: Ancestry, axis: int, sources: tuple[int, ...], shape: tuple[int, ...], picks: bytes
) -> Ancestry | None:
    """The hypotheses at the int64 ``picks`` of an axis, or None if these do not fit.

    The picks have ``shape`` and the rank of the result, each of whose axes is the old one in ``sources``, or -1.
    """
    indices, old = np.frombuffer(picks, np.int64).reshape(shape), past.rows.shape
    if not indices.size or indices.view(np.uint64).max() >= old[axis]:
        return None
    numbers = indices * math.prod(old[axis + 1 :])
    for place, source in enumerate(sources):
        if source >= 0:
            if shape[place] not in (1, old[source]):
                return None
            starts = np.arange(old[source]) * math.prod(old[source + 1 :])
            numbers = numbers + starts.reshape(-1, *[1] * (len(sources) - place - 1))
    rows, sharers = past.rows.take(numbers.ravel()), numbers.size // past.count
    in_order = sharers <= MAX_SHARERS and rows.tobytes() == np.arange(past.count).repeat(sharers).tobytes()
    visible = past.visible.take(numbers.ravel(), 0)
    return Ancestry(past.count, past.capacity, rows.reshape(numbers.shape), visible, in_order=in_order)


@_remembered
def rearranged(past: Ancestry) -> tuple[Ancestry, Values]:
    """The same in new rows, which have room and hold only slots in use. Also the old row and slot of each new slot."""
    rows, (hypotheses, slots) = past.rows.ravel(), np.nonzero(past.visible)
    for sharers in (_fewest_sharers(rows), 1):
        shape = (len(rows) // sharers, past.count, past.capacity)
        moves = np.ravel_multi_index((hypotheses // sharers, rows[hypotheses], slots), shape)
        moves, move_of_position = np.unique(moves, return_inverse=True)
        if sharers == 1 or len(moves) <= MAX_SLOTS_PER_POSITION * len(slots):
            break
    new_rows, *origins = np.unravel_index(moves, shape)
    new_slots = np.arange(len(moves)) - np.searchsorted(new_rows, new_rows)
    count, used = shape[0], int(new_slots.max(initial=-1)) + 1
    sources = np.zeros((2, count, _capacity(used, sharers)), np.intp)
    sources[:, new_rows, new_slots] = origins
    visible = np.zeros((len(rows), used), bool)
    visible[hypotheses, new_slots[move_of_position]] = True
    in_order = np.arange(count).repeat(sharers).reshape(past.rows.shape)
    return Ancestry(count, sources.shape[2], in_order, visible), sources


def take_slots(array: Values, sources: Values) -> Values:
    """``result[i, head, j] = array[row, head, slot]``, where ``row, slot = sources[:, i, j]``."""
    (count, heads, capacity, size), (rows, slots) = array.shape, sources
    places = (rows * (heads * capacity) + slots)[:, None] + capacity * np.arange(heads)[:, None]
    return np.asarray(array.reshape(count * heads * capacity, size).take(places, 0))


def _fewest_sharers(rows: Values) -> int:
    """The smallest size of groups of neighbours such that no two groups use the same row, or 1 if there is none."""
    _, firsts, inverse = np.unique(rows, return_index=True, return_inverse=True)
    sizes = (size for size in range(1, MAX_SHARERS + 1) if not len(rows) % size)
    return next((size for size in sizes if (firsts[inverse] // size == np.arange(len(rows)) // size).all()), 1)


@_remembered
def score_offsets(past: Ancestry, queries: int) -> Values | None:
    """``[rows, 1, sharers * queries, used slots]``: -inf where a query must not look. None if all see everything."""
    if past.visible.all():
        return None
    offsets = np.where(past.visible.repeat(queries, 0), np.float32(0), np.float32(-math.inf))
    return offsets.reshape(past.count, 1, -1, past.used)


@_remembered
def positions(past: Ancestry, width: int) -> Values:
    """The row and the slot of each hypothesis' first ``width`` positions. Beyond its end they are any."""
    slots = np.argsort(~past.visible, kind="stable")[:, :width]
    slots = np.pad(slots, [(0, 0), (0, width - slots.shape[1])])
    return np.stack(np.broadcast_arrays(past.rows.reshape(-1, 1), slots))
