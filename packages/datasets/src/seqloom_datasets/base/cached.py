"""The base of datasets that produce one sequence after the other."""

from typing import Any

from seqloom.errors import ArgumentError, DataError
from seqloom_datasets.arrays import Array, dtype_name
from seqloom_datasets.base.dataset import Dataset, Indices, Tags
from seqloom_datasets.base.seq import DatasetSeq


class CachedDataset2(Dataset):
    """A dataset whose sequences are asked for in order, each once.

    A subclass sets ``num_outputs`` and implements :meth:`_collect_single_seq`. To prepare an epoch it overrides
    ``init_seq_order``, calls the base, and then sets ``_num_seqs`` if it knows how many sequences will come.
    """

    def __init__(self, **kwargs: Any):
        super().__init__(**kwargs)
        self._forget_epoch()

    def _collect_single_seq(self, seq_idx: int) -> DatasetSeq | None:
        """The sequence at this position, or None at the end of the epoch."""
        raise NotImplementedError(f"{type(self).__name__} must implement _collect_single_seq.")

    def init_seq_order(
        self, epoch: int | None = None, seq_list: Tags | None = None, seq_order: Indices | None = None
    ) -> bool:
        self._forget_epoch()
        return super().init_seq_order(epoch=epoch, seq_list=seq_list, seq_order=seq_order)

    def _forget_epoch(self) -> None:
        self._num_seqs: int | None = None
        self._held_seqs: dict[int, DatasetSeq] = {}
        self._num_collected = 0

    @property
    def num_seqs(self) -> int:
        return super().num_seqs if self._num_seqs is None else self._num_seqs

    def is_less_than_num_seqs(self, n: int) -> bool:
        known = self.num_seqs_if_known()
        return self._collect_through(n) if known is None else n < known

    def _load_seqs(self, start: int, end: int) -> None:
        self._held_seqs = {position: seq for position, seq in self._held_seqs.items() if position >= start}
        self._collect_through(end - 1, keep_from=start)

    def _collect_through(self, last: int, keep_from: int = 0) -> bool:
        """Collect up to this position, and tell whether the epoch gets that far."""
        while (position := self._num_collected) <= last:
            if self._num_seqs is not None and position >= self._num_seqs:
                return False
            if (seq := self._collect_single_seq(position)) is None:
                self._num_seqs = position
                return False
            if position >= keep_from:
                self._held_seqs[position] = seq
            self._num_collected += 1
        return True

    def _get_seq(self, seq_idx: int) -> DatasetSeq:
        if not self._collect_through(seq_idx):
            raise DataError(f"{self} ends after {self._num_seqs} sequences, so it has none at position {seq_idx}.")
        if seq_idx not in self._held_seqs:
            raise ArgumentError(f"{self} has moved past sequence {seq_idx}. Call init_seq_order to start again.")
        return self._held_seqs[seq_idx]

    def _example_seq(self) -> DatasetSeq:
        if self.epoch is None and not self._held_seqs:
            self.init_seq_order(epoch=1)  # A subclass need not be able to load anything before its first epoch.
        return self._get_seq(next(iter(self._held_seqs), self._num_collected))

    def get_data(self, seq_idx: int, key: str) -> Array:
        if key not in (features := self._get_seq(seq_idx).features):
            raise self._unknown_key(key)
        return features[key]

    def get_tag(self, sorted_seq_idx: int) -> str:
        return self._get_seq(sorted_seq_idx).seq_tag

    def get_complete_frac(self, sorted_seq_idx: int, *, allow_only_lr_suitable: bool = False) -> float | None:
        if (seq := self._held_seqs.get(sorted_seq_idx)) and seq.complete_frac is not None:
            return seq.complete_frac
        return super().get_complete_frac(sorted_seq_idx, allow_only_lr_suitable=allow_only_lr_suitable)

    def get_data_keys(self) -> list[str]:
        declared = super().get_data_keys()
        return declared if declared and not self._held_seqs else list(self._example_seq().features)

    def get_data_dtype(self, key: str) -> str:
        return dtype_name(self._example_seq().features[key].dtype)
