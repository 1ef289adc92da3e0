"""An epoch of a dataset as padded batches."""

import contextlib
import copy
import itertools
from collections import deque
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from seqloom.errors import ArgumentError, DataError
from seqloom_datasets.arrays import Array
from seqloom_datasets.base.dataset import NUM_SEEDS, Dataset
from seqloom_datasets.base.seq import DatasetSeq
from seqloom_datasets.batches.batch import Batch, Cursor, collate
from seqloom_datasets.batches.batching import Batching, Rules
from seqloom_datasets.batches.planning import Piece, Plan, group, shuffle
from seqloom_datasets.workers import in_workers

_Group = list[Piece[DatasetSeq]]


class EpochBatches:
    """Starts an epoch of a dataset, and iterates once over its batches::

        with EpochBatches(dataset, Batching(batch_size=5000), epoch=3, num_workers=2) as batches:
            for batch in batches:
                ...

    The batches are a function of the dataset, ``batching``, ``epoch``, ``seed`` and the rank. They do not depend on
    ``num_workers`` (0 loads in this process) or on ``start``, which is the index of the first batch to deliver or the
    ``cursor`` of the last one that was used.

    Rank r takes the sequences r, r + ``world_size``, ... of the epoch, unless the dataset is sharded already. Ranks may
    get different numbers of batches, or none. ``keys`` are the only ones delivered, where the dataset has them; the
    others still count for the limits. ``seed`` only serves to shuffle batches. With ``epoch=None``, the dataset stays
    in the epoch and the order that it has.
    """

    def __init__(
        self,
        dataset: Dataset,
        batching: Batching,
        *,
        epoch: int | None = 1,
        start: int | Sequence[int] = 0,
        rank: int = 0,
        world_size: int = 1,
        num_workers: int = 0,
        seed: int = 0,
        keys: Collection[str] | None = None,
    ):
        if not isinstance(dataset, Dataset):
            raise ArgumentError(f"EpochBatches needs a Dataset, not {dataset!r:.80}. init_dataset makes one of a spec.")
        if not 0 <= rank < world_size:
            raise ArgumentError(f"rank must be at least 0 and below world_size, got {rank} and {world_size}.")
        self._start = Cursor(*start) if isinstance(start, Sequence) else Cursor(start)
        if self._start.batch < 0:
            raise ArgumentError(f"start must be a batch's cursor or an index from 0, not {start}.")
        if epoch is None:
            epoch = dataset.epoch or 1
        else:
            dataset.init_seq_order(epoch=epoch)
        self._dataset, self._batching, self._epoch = dataset, batching, epoch
        self._rank, self._world_size = (0, 1) if dataset._is_sharded() else (rank, world_size)
        self._num_workers, self._keys = num_workers, keys
        self._rng = np.random.RandomState([seed % NUM_SEEDS, epoch, rank])
        self.num_seqs = dataset.num_seqs_if_known()
        """The sequences in the epoch, of all ranks and before filtering, if that is known."""
        self._plan = self._make_plan()
        """The lengths and the members of all batches, if the dataset knows its lengths without reading the data."""
        # A generator of this very object would form a cycle, and keep the workers alive until a garbage collection.
        self._batches = copy.copy(self)._run()

    @property
    def num_batches(self) -> int | None:
        """This rank's batches in the whole epoch, those before ``start`` included, if that is known beforehand."""
        return None if self._plan is None else len(self._plan)

    def __iter__(self) -> Iterator[Batch]:
        return self._batches

    def __next__(self) -> Batch:
        return next(self._batches)

    def close(self) -> None:
        """End the workers. That also happens when the last batch is out, or this object is collected."""
        self._batches.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(self) -> Generator[Batch, None, None]:
        plan = self._plan
        if plan is not None:
            indices = range(self._start.batch, len(plan))
            num_workers = min(max(self._num_workers, self._dataset._requested_workers()), len(indices))
            yield from in_workers(lambda w, n: self._planned(plan, indices[w::n]), num_workers, epoch=self._epoch)
        else:
            # Batch boundaries depend on all earlier lengths, so one process draws them while others may read for it.
            yield from in_workers(lambda w, n: self._streamed(), min(self._num_workers, 1), epoch=self._epoch)

    def _make_plan(self) -> Plan | None:
        lengths = self._dataset._epoch_lengths()
        if lengths is None or self.num_seqs is None:
            return None
        rules = Rules(self._batching, lengths.keys(), self._epoch)
        positions = np.arange(self._rank, self.num_seqs, self._world_size)
        plan = Plan(
            lengths, positions, self.num_seqs, rules, lambda position: self._dataset._read_seq_at(position).seq_tag
        )
        if self._batching.shuffle_batches:
            plan.shuffle_batches(self._batching.shuffle_batches, self._rng)
        if len(plan) == 0:
            self._refuse_empty_epoch(self.num_seqs)
        return plan

    def _planned(self, plan: Plan, indices: range) -> Iterator[Batch]:
        in_order = self._batching._keeps_order
        seq = None
        for index in indices:
            rows, seqs, data = plan.rows(index), [], []
            for position, chunk in zip(plan.positions[rows].tolist(), plan.chunks[rows].tolist(), strict=True):
                if seq is None or seq.seq_idx != position:
                    seq = self._dataset._read_seq_at(position)
                seqs.append(seq)
                data.append(plan.rules.cut(seq.features, chunk))
            done = (seqs[-1].seq_idx + 1) / plan.num_seqs if in_order else int(rows.stop) / len(plan.positions)
            yield self._collate(seqs, data, Cursor(index + 1), 1.0 if index == len(plan) - 1 else done)

    def _streamed(self) -> Iterator[Batch]:
        can_seek = self._dataset._has_random_access() and self._batching._keeps_order
        origin = self._start if can_seek and self._start.position >= 0 else Cursor(0, self._rank)
        num_readers = self._num_workers if self._num_workers > 1 else 0
        seqs = self._dataset.iter_seqs(start=origin.position, step=self._world_size, num_workers=num_readers)
        with contextlib.closing(seqs):
            if (first := next(seqs, None)) is None:
                if origin.batch == 0:
                    self._refuse_empty_epoch(0)
                return
            rules = Rules(self._batching, first.lengths.keys(), self._epoch)
            pieces = _pieces(itertools.chain([first], seqs), rules)
            groups = group(itertools.dropwhile(lambda piece: piece[:2] < origin[1:], pieces), rules)
            index = origin.batch
            for (batch, done), following in itertools.pairwise(itertools.chain(self._shuffled(groups), [([], None)])):
                index += 1
                if index > self._start.batch:
                    cursor = Cursor(index, *following[0][0][:2]) if can_seek and following[0] else Cursor(index)
                    data = [rules.cut(piece.content.features, piece.chunk) for piece in batch]
                    yield self._collate([p.content for p in batch], data, cursor, done if following[0] else 1.0)
            if index == 0:
                self._refuse_empty_epoch(self.num_seqs)

    def _shuffled(self, groups: Iterable[_Group]) -> Iterator[tuple[_Group, float | None]]:
        """The groups in their final order, each with the share of the epoch that is done. That stays in order."""
        shares: deque[float | None] = deque()

        def recorded() -> Iterator[_Group]:
            highest = 0.0
            for batch in groups:
                share = batch[-1].complete_frac
                shares.append(None if share is None else (highest := max(highest, share)))
                yield batch

        for batch in shuffle(recorded(), self._batching.shuffle_batches or 1, self._rng):
            yield batch, shares.popleft()

    def _collate(
        self, seqs: list[DatasetSeq], data: list[dict[str, Array]], cursor: Cursor, done: float | None
    ) -> Batch:
        if self._keys is not None:
            data = [{key: value for key, value in arrays.items() if key in self._keys} for arrays in data]
        batch = collate(data, [seq.seq_tag for seq in seqs], positions=[seq.seq_idx for seq in seqs])
        return replace(batch, index=cursor.batch - 1, complete_frac=done, cursor=cursor)

    def _refuse_empty_epoch(self, num_seqs: int | None) -> None:
        if self._world_size > 1:
            return  # The other ranks may have data.
        if num_seqs == 0:
            raise DataError(f"{self._dataset} has no sequences in epoch {self._epoch}.")
        names = ("min_seq_length", "max_seq_length", "chunking", "min_chunk_size", "buckets")
        options = ", ".join(f"{name}={value!r}" for name in names if (value := getattr(self._batching, name)))
        raise DataError(
            f"No sequence of {self._dataset} is left in epoch {self._epoch} after filtering with {options}. "
            "A number applies to every key of the dataset; use a dict to limit only some."
        )


def _pieces(seqs: Iterable[DatasetSeq], rules: Rules) -> Iterator[Piece[DatasetSeq]]:
    """The sequences that pass the length filter, or their chunks."""
    for seq in seqs:
        lengths = seq.lengths
        if lengths.keys() != rules.keys:
            raise DataError(
                f"Sequence {seq.seq_tag!r} has a time axis in {sorted(lengths)}, "
                f"but the earlier sequences have one in {sorted(rules.keys)}."
            )
        if not rules.keeps(lengths):
            continue
        if not rules.chunk_step:
            yield Piece(seq.seq_idx, 0, lengths, seq.complete_frac, seq)
            continue
        count, *others = set(rules.count_chunks(lengths).values())
        if others:
            raise rules.chunk_mismatch(seq.seq_tag, lengths)
        chunk_lengths = rules.chunk_lengths(lengths, np.arange(count))
        for chunk in np.flatnonzero(rules.keeps_chunks(chunk_lengths, np.arange(count))).tolist():
            own = {key: int(values[chunk]) for key, values in chunk_lengths.items()}
            yield Piece(seq.seq_idx, chunk, lengths | own, seq.complete_frac, seq)
