"""The rules that turn sequences into batches: length filter, chunking, size limits and buckets.

Each rule takes lengths per key, as ints for one sequence or as arrays for many, so that planning a whole epoch and
batching a stream share it.
"""

import functools
import numbers
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from seqloom.errors import ConfigError, DataError, did_you_mean
from seqloom_datasets.arrays import Array
from seqloom_datasets.options import check_count

Limit = float | Mapping[str, float] | None
"""One number for all keys, or numbers for the keys that are named."""


@dataclass(frozen=True, kw_only=True)
class Batching:
    """How to make batches. The fields act in this order, and scalars and strings have no length."""

    min_seq_length: Limit = None
    """Drop shorter sequences."""
    max_seq_length: Limit = None
    """Drop longer sequences."""
    chunking: Any = None
    """Cut sequences into windows: ``size``, ``(size, step)`` or ``"size:step"``. Both may be dicts by key."""
    min_chunk_size: Limit = 0
    """Drop shorter chunks."""
    keep_first_chunk: bool = False
    """Spare each sequence's first chunk from that, so that no sequence is lost."""
    buckets: Sequence[tuple[int, int]] | None = None
    """Pairs of (longest length, sequences per batch). A batch is of one bucket, and what fits in none is dropped."""
    bucket_key: str = "data"
    """The key whose length picks the bucket."""
    batch_size: Limit | Callable[..., Limit] = None
    """The most frames per batch, with padding. A longer sequence forms a batch of its own."""
    packed_batch_size: Limit | Callable[..., Limit] = None
    """The most frames per batch, without padding."""
    max_seqs: int | Callable[..., int | None] | None = None
    """The most sequences per batch. For these three limits, a function gets ``epoch``, ``epoch_continuous`` and
    ``seq_idx`` of each batch's first sequence."""
    shuffle_batches: int | None = None
    """Shuffle the batches through a buffer of this many."""

    def __post_init__(self) -> None:
        sizes = ("batch_size", "packed_batch_size", "max_seqs")
        for name in ("min_seq_length", "max_seq_length", "min_chunk_size", *sizes):
            value = getattr(self, name)
            if value is not None and not (callable(value) and name in sizes):
                _check_numbers(name, value)
        if isinstance(self.max_seqs, Mapping):
            raise ConfigError(f"max_seqs must be one number for all keys, not {self.max_seqs!r}.")
        if not all(map(_is_bucket, self.buckets or ())):
            raise ConfigError(
                "buckets must be pairs of (longest length, sequences per batch), such as [(100, 64), (400, 16)], "
                f"not {self.buckets!r}."
            )
        _parse_chunking(self.chunking)
        check_count("Batching", "shuffle_batches", self.shuffle_batches or 1)

    @property
    def _keeps_order(self) -> bool:
        """Whether the sequences come in the dataset's order."""
        return not (self.buckets or self.shuffle_batches)


class BatchLimits(NamedTuple):
    """The most that one batch may hold. Frames are counted by key."""

    seqs: float
    padded_frames: dict[str, float]
    real_frames: dict[str, float]


class Rules:
    """A :class:`Batching`, applied to the keys that have a time axis in one epoch of one dataset."""

    def __init__(self, batching: Batching, keys: Collection[str], epoch: int):
        self.batching, self.keys, self.epoch = batching, keys, epoch
        self.shortest = self._per_key("min_seq_length", batching.min_seq_length)
        self.longest = self._per_key("max_seq_length", batching.max_seq_length)
        size, step = _parse_chunking(batching.chunking)
        self.chunk_size = self._per_key("chunking", size)
        steps = self._per_key("chunking", step)
        self.chunk_step = {key: steps.get(key, size) for key, size in self.chunk_size.items()}
        self.shortest_chunk = self._per_key("min_chunk_size", batching.min_chunk_size)
        self.buckets = sorted(batching.buckets or (), key=tuple)
        if self.buckets:
            self._per_key("bucket_key", {batching.bucket_key: 1})

    def keeps(self, lengths: Mapping[str, Any]) -> Any:
        """Whether a sequence passes the length filter."""
        keep: Any = True
        for key, limit in self.shortest.items():
            keep = keep & (lengths[key] >= limit)
        for key, limit in self.longest.items():
            keep = keep & (lengths[key] <= limit)
        return keep

    def count_chunks(self, lengths: Mapping[str, Any]) -> dict[str, Any]:
        """How many chunks each chunked key gives, the short last ones included."""
        return {key: -(-lengths[key] // step) for key, step in self.chunk_step.items()}

    def chunk_mismatch(self, tag: str, lengths: Mapping[str, int]) -> DataError:
        """The error for a sequence whose keys give different numbers of chunks."""
        counts = ", ".join(f"{n} for {key!r} (length {lengths[key]})" for key, n in self.count_chunks(lengths).items())
        return DataError(
            f"Chunking sequence {tag!r} gives different numbers of chunks: {counts}. "
            "Give the size and step as dicts by key, and leave out the keys that should stay whole."
        )

    def chunk_lengths(self, lengths: Mapping[str, Any], chunks: Array) -> dict[str, Array]:
        """The lengths of the chunked keys in the chunks with these numbers."""
        return {
            key: (lengths[key] - chunks * step).clip(max=self.chunk_size[key]) for key, step in self.chunk_step.items()
        }

    def keeps_chunks(self, lengths: Mapping[str, Array], chunks: Array) -> Array:
        """Whether the chunks with these :meth:`chunk_lengths` and numbers are long enough."""
        checks = (values >= self.shortest_chunk.get(key, 0) for key, values in lengths.items())
        is_spared = (chunks == 0) & self.batching.keep_first_chunk
        keep: Array = functools.reduce(lambda a, b: a & b, checks) | is_spared
        return keep

    def cut(self, data: dict[str, Array], chunk: int) -> dict[str, Array]:
        """One chunk of a sequence."""
        if not self.chunk_step:
            return data
        return data | {key: data[key][chunk * step :][: self.chunk_size[key]] for key, step in self.chunk_step.items()}

    def bucket_of(self, lengths: Mapping[str, int]) -> int | None:
        """The first bucket that a sequence fits in."""
        length = lengths[self.batching.bucket_key]
        return next((bucket for bucket, (longest, _) in enumerate(self.buckets) if length <= longest), None)

    def limits(self, position: int, complete_frac: float | None, bucket: int = 0) -> BatchLimits:
        """The limits of the batch that starts with this sequence."""
        progress = None if complete_frac is None else self.epoch - 1 + complete_frac
        max_seqs, padded, real = (
            limit(epoch=self.epoch, epoch_continuous=progress, seq_idx=position) if callable(limit) else limit
            for limit in (self.batching.max_seqs, self.batching.batch_size, self.batching.packed_batch_size)
        )
        most = max_seqs if isinstance(max_seqs, numbers.Real) and float(max_seqs) > 0 else float("inf")
        if self.buckets:
            most = min(float(most), self.buckets[bucket][1])
        return BatchLimits(float(most), self._per_key("batch_size", padded), self._per_key("packed_batch_size", real))

    def _per_key(self, option: str, limit: Limit) -> dict[str, Any]:
        """The limits that are in force. Zero and negative numbers mean none."""
        if not isinstance(limit, Mapping):
            return dict.fromkeys(self.keys, limit) if limit is not None and limit > 0 else {}
        if limit and not any(key in self.keys for key in limit):
            key = next(iter(limit))
            raise ConfigError(
                f"{option} names the key {key!r}, but the keys of the dataset that have a length are "
                f"{sorted(self.keys)}.{did_you_mean(key, self.keys)}"
            )
        return {key: value for key, value in limit.items() if key in self.keys and value is not None and value > 0}


def _check_numbers(option: str, value: object, kind: type = numbers.Real) -> None:
    values = value.values() if isinstance(value, Mapping) else [value]
    if not all(number is None or isinstance(number, kind) for number in values):
        raise ConfigError(f"{option} must be a number, or a dict of numbers by key, not {value!r}.")


def _is_bucket(bucket: object) -> bool:
    match bucket:
        case (numbers.Real(), numbers.Integral() as size):
            return int(size) > 0
    return False


def _parse_chunking(chunking: Any) -> tuple[Limit, Limit]:
    """The size and the step."""
    parts = list(chunking) if isinstance(chunking, tuple | list) else [chunking]
    if isinstance(chunking, str):
        parts = [int(part) if part.strip().isdecimal() else part for part in chunking.split(":")]
    if len(parts) not in (1, 2):
        raise ConfigError(f'chunking must be size, (size, step) or "size:step", not {chunking!r}.')
    for part in parts:
        _check_numbers("The size and the step of chunking each", part, numbers.Integral)
    return parts[0], parts[-1]
