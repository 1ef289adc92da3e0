"""Deciding which sequences form which batch, from their lengths alone."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from seqloom_datasets.arrays import Array
from seqloom_datasets.batches.batching import BatchLimits, Rules

T = TypeVar("T")


class Piece(NamedTuple, Generic[T]):
    """A sequence, or a chunk of one, on its way into a batch."""

    position: int
    chunk: int
    lengths: Mapping[str, int]
    complete_frac: float | None
    content: T


@dataclass
class _OpenBatch(Generic[T]):
    limits: BatchLimits
    pieces: list[Piece[T]] = field(default_factory=list)
    room: float = float("inf")
    """How many sequences fit, given the longest so far."""
    real_frames: dict[str, int] = field(default_factory=dict)

    def add(self, piece: Piece[T]) -> bool:
        """Take the piece if there is room. The first one is always taken."""
        room = self.room
        for key, frames in self.limits.padded_frames.items():
            if (length := piece.lengths[key]) and frames / length < room:
                room = frames / length
        real = {key: self.real_frames.get(key, 0) + piece.lengths[key] for key in self.limits.real_frames}
        overflows = any(real[key] > frames for key, frames in self.limits.real_frames.items())
        if self.pieces and (overflows or len(self.pieces) + 1 > room):
            return False
        self.room, self.real_frames = room, real
        self.pieces.append(piece)
        return True


def group(pieces: Iterable[Piece[T]], rules: Rules) -> Iterator[list[Piece[T]]]:
    """Fill batches greedily, one piece at a time."""
    batches: dict[int, _OpenBatch[T]] = {}
    for piece in pieces:
        bucket = rules.bucket_of(piece.lengths) if rules.buckets else 0
        if bucket is None:
            continue
        batch = batches.get(bucket)
        if batch is None or not batch.add(piece):
            if batch is not None:
                yield batch.pieces
            batch = batches[bucket] = _OpenBatch(rules.limits(piece.position, piece.complete_frac, bucket))
            batch.add(piece)
        if len(batch.pieces) >= batch.limits.seqs:
            yield batches.pop(bucket).pieces
    for _, batch in sorted(batches.items()):
        yield batch.pieces


def shuffle(items: Iterable[T], buffer_size: int, rng: np.random.RandomState) -> Iterator[T]:
    """Shuffle a stream while holding at most ``buffer_size`` of its items."""
    buffer: list[T] = []
    for item in items:
        buffer.append(item)
        if len(buffer) >= buffer_size:
            yield buffer.pop(rng.randint(len(buffer)))
    while buffer:
        yield buffer.pop(rng.randint(len(buffer)))


class Plan:
    """All batches of an epoch whose lengths are known. It is held in flat arrays, which workers share."""

    def __init__(
        self, lengths: Mapping[str, Array], positions: Array, num_seqs: int, rules: Rules, get_tag: Callable[[int], str]
    ):
        """``lengths`` covers the whole epoch, and ``positions`` are this rank's part. ``get_tag`` is for messages."""
        self.rules, self.num_seqs = rules, num_seqs
        lengths = {key: values[positions] for key, values in lengths.items()}
        self.positions, self.chunks = positions, np.broadcast_to(0, len(positions))
        self.lengths, self.bounds = lengths, np.zeros(1, np.int64)
        if rules.shortest or rules.longest:
            self._select(rules.keeps(lengths))
        if rules.chunk_step:
            self._cut_into_chunks(get_tag)
        self._form_batches()

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def rows(self, index: int) -> slice:
        """The part of ``positions``, ``chunks`` and ``lengths`` that belongs to a batch."""
        return slice(self.bounds[index], self.bounds[index + 1])

    def shuffle_batches(self, buffer_size: int, rng: np.random.RandomState) -> None:
        """Reorder the batches as :func:`shuffle` does."""
        order = shuffle(range(len(self)), buffer_size, rng)
        self._regroup([np.arange(self.bounds[index], self.bounds[index + 1]) for index in order])

    def _cut_into_chunks(self, get_tag: Callable[[int], str]) -> None:
        """Replace each sequence with its chunks."""
        counts, *others = self.rules.count_chunks(self.lengths).values()
        for other in others:
            for row in np.flatnonzero(other != counts)[:1]:
                raise self.rules.chunk_mismatch(get_tag(int(self.positions[row])), self._lengths_at(row))
        self._select(np.repeat(np.arange(len(counts)), counts))
        self.chunks = np.arange(len(self.positions)) - np.repeat(np.cumsum(counts) - counts, counts)
        chunk_lengths = self.rules.chunk_lengths(self.lengths, self.chunks)
        self.lengths |= chunk_lengths
        self._select(self.rules.keeps_chunks(chunk_lengths, self.chunks))

    def _form_batches(self) -> None:
        """Set the batch boundaries, by the rule of :func:`group`."""
        if self.rules.buckets:
            pieces = (
                Piece(position, 0, self._lengths_at(row), (position + 1) / self.num_seqs, row)
                for row, position in enumerate(map(int, self.positions))
            )
            self._regroup([np.array([piece.content for piece in batch]) for batch in group(pieces, self.rules)])
            return
        bounds, size = [0], 64
        while bounds[-1] < len(self.positions):
            size = self._size_of_batch_at(bounds[-1], guess=size)
            bounds.append(bounds[-1] + size)
        self.bounds = np.array(bounds)

    def _size_of_batch_at(self, start: int, guess: int) -> int:
        position = int(self.positions[start])
        limits = self.rules.limits(position, (position + 1) / self.num_seqs)
        most = int(min(limits.seqs, len(self.positions) - start))
        while True:
            window = size = min(2 * guess, most)
            counts = np.arange(1, window + 1)
            for key, frames in limits.padded_frames.items():
                padded = np.maximum.accumulate(self.lengths[key][start : start + window]) * counts
                size = min(size, int(padded.searchsorted(frames, side="right")))
            for key, frames in limits.real_frames.items():
                real = self.lengths[key][start : start + window].cumsum()
                size = min(size, int(real.searchsorted(frames, side="right")))
            if size < window or window == most:
                return max(size, 1)
            guess = window

    def _lengths_at(self, row: int) -> dict[str, int]:
        return {key: int(values[row]) for key, values in self.lengths.items()}

    def _select(self, rows: Array) -> None:
        self.positions, self.chunks = self.positions[rows], self.chunks[rows]
        self.lengths = {key: values[rows] for key, values in self.lengths.items()}

    def _regroup(self, batches: list[Array]) -> None:
        self._select(np.concatenate([np.zeros(0, np.int64), *batches]))
        self.bounds = np.cumsum([0, *map(len, batches)])
