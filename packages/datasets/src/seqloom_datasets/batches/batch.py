"""Padded batches, and how sequences become one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqloom.errors import ArgumentError, DataError
from seqloom_datasets.arrays import Array


class Cursor(NamedTuple):
    """A place in an epoch to go on from. It is three ints, so it can be stored as a list and given back as one."""

    batch: int = 0
    """The index of the next batch."""
    position: int = -1
    """The sequence that this batch starts with, or -1 if only going through the earlier batches tells."""
    chunk: int = 0
    """The chunk of that sequence that it starts with."""


@dataclass(frozen=True)
class Batch:
    """Sequences, padded with zeros at their ends. The arrays are new, so the receiver may keep or change them."""

    data: dict[str, Array]
    """Per key ``[batch, time, ...]``, or ``[batch]`` for scalars and strings. The dtype is that of the dataset."""
    lengths: dict[str, NDArray[np.int32]]
    """Per key that has a time axis, ``[batch]``."""
    tags: list[str]
    """The name of each sequence."""
    positions: NDArray[np.int64]
    """The place of each sequence in the epoch's order. The chunks of one sequence share their place and tag."""
    index: int = 0
    """How many batches of this epoch and rank came before."""
    complete_frac: float | None = None
    """The share of the epoch that is done after this batch, if known. It never falls, and the last batch has 1."""
    cursor: Cursor = Cursor()  # noqa: RUF009 (immutable)
    """Pass this as ``start`` to go on with the batch after this one."""

    def __len__(self) -> int:
        """The number of sequences."""
        return len(self.tags)


def collate(
    seqs: Sequence[Mapping[str, Array]], tags: Sequence[str], *, positions: Sequence[int] | None = None
) -> Batch:
    """Pad sequences, each a dict of arrays with time on axis 0, into one batch.

    ``positions`` become those of the batch. By default they count from 0.
    """
    if not seqs or len(seqs) != len(tags):
        raise ArgumentError(f"collate needs at least one sequence and a tag for each, got {len(seqs)} and {len(tags)}.")
    keys = seqs[0].keys()
    for seq, tag in zip(seqs, tags, strict=True):
        if seq.keys() != keys:
            raise DataError(f"Sequence {tag!r} has the keys {sorted(seq)}, but {tags[0]!r} has {sorted(keys)}.")
    data, lengths = {}, {}
    for key in keys:
        arrays = [seq[key] for seq in seqs]
        shapes = [array.shape for array in arrays]
        for shape, tag in zip(shapes, tags, strict=True):
            if len(shape) != len(shapes[0]):
                raise DataError(f"{key!r} has shape {shape} in sequence {tag!r}, but {shapes[0]} in {tags[0]!r}.")
        if shapes[0]:
            lengths[key] = np.array([shape[0] for shape in shapes], np.int32)
            data[key] = _pad(arrays, shapes)
        else:
            data[key] = np.stack(arrays)
    return Batch(data, lengths, list(tags), np.array(range(len(seqs)) if positions is None else positions, np.int64))


def _pad(arrays: list[Array], shapes: list[tuple[int, ...]]) -> Array:
    # An empty list becomes an empty float array, which must not turn its batch mates' labels into floats.
    dtype = np.result_type(*({array.dtype for array in arrays if array.size} or [arrays[0].dtype]))
    axes = list(zip(*shapes, strict=True))
    padded = np.zeros((len(arrays), *map(max, axes)), dtype)
    if all(min(sizes) == max(sizes) for sizes in axes[1:]):
        for row, (array, length) in enumerate(zip(arrays, axes[0], strict=True)):
            padded[row, :length] = array
    else:
        for target, array in zip(padded, arrays, strict=True):
            target[tuple(map(slice, array.shape))] = array
    return padded
