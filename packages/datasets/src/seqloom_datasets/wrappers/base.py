"""The base of datasets that pass on the sequences of one other."""

from collections.abc import Generator, Iterator
from typing import Any

from seqloom_datasets.arrays import Array
from seqloom_datasets.base.dataset import Dataset, Indices, Tags
from seqloom_datasets.base.declared import DeclaredDataset
from seqloom_datasets.base.keys import keys_of
from seqloom_datasets.base.seq import DatasetSeq
from seqloom_datasets.spec import init_dataset
from seqloom_datasets.strings import Strings

_CHOOSE_THE_SEQUENCES = ("partition_epoch", "repeat_epoch", "seq_list_filter_file", "unique_seq_tags")


class WrapperDataset(DeclaredDataset):
    """Behaves like ``dataset``, except where a subclass says otherwise. It has random access if that has."""

    dataset: Dataset
    """The dataset inside."""

    def __init__(self, **kwargs: Any):
        self._stream: Generator[DatasetSeq, None, None] | None = None
        super().__init__(**kwargs)
        self._options, self._readers = kwargs, 0

    def _wrap(self, spec: Any) -> None:
        """Become the wrapper of a dataset, with its keys."""
        self.dataset = self._build(spec)
        self._set_keys(keys_of(self.dataset))

    def _build(self, spec: Any) -> Dataset:
        """The inner dataset. This one's general options are its defaults, because it does the ordering."""
        if isinstance(spec, Dataset):
            # The engine asks every dataset for `sorted` in evaluation, only to save on padding.
            reorders = self.seq_ordering not in ("default", "sorted", spec.seq_ordering)
            ignored = {option: self._options.get(option) for option in _CHOOSE_THE_SEQUENCES}
            self._warn_of_options(
                f"Set it on the {spec} inside, which exists already.", seq_ordering=reorders, **ignored
            )
        return init_dataset(spec, default_kwargs=self._options, parent_dataset=self)

    def _convert(self, seq: DatasetSeq) -> DatasetSeq:
        """This dataset's version of an inner sequence."""
        return seq

    def _iterate(self, num_workers: int) -> Generator[DatasetSeq, None, None]:
        """The epoch's sequences, when they are not read by random access."""
        yield from map(self._convert, self.dataset.iter_seqs(num_workers=num_workers))

    def init_seq_order(
        self, epoch: int | None = None, seq_list: Tags | None = None, seq_order: Indices | None = None
    ) -> bool:
        super().init_seq_order(epoch=epoch)
        if not (epoch is None and seq_list is None and seq_order is None):
            self._start_inner(seq_list, seq_order)
        return True

    def _start_inner(self, seq_list: Tags | None, seq_order: Indices | None) -> None:
        self.dataset.init_seq_order(epoch=self.epoch, seq_list=seq_list, seq_order=seq_order)

    def _forget_epoch(self) -> None:
        super()._forget_epoch()
        self._close_stream()

    def _close_stream(self) -> None:
        if self._stream is not None:
            self._stream.close()
        self._stream = None

    def finish_epoch(self, *, free_resources: bool = False) -> None:
        self._close_stream()
        self.dataset.finish_epoch(free_resources=free_resources)

    def _can_jump(self) -> bool:
        return self.dataset._has_random_access()

    def _collect_single_seq(self, seq_idx: int) -> DatasetSeq | None:
        if self._can_jump():
            return self._convert(self.dataset._read_seq_at(seq_idx)) if seq_idx < self.num_seqs else None
        self._stream = self._stream or self._iterate(max(self._readers, self._requested_workers()))
        if seq := next(self._stream, None):
            seq.seq_idx = seq_idx
        return seq

    def _iter_forward(self, num_workers: int) -> Iterator[DatasetSeq]:
        self._readers = num_workers  # The inner dataset may have random access where this one has not.
        try:
            yield from super()._iter_forward(num_workers)
        finally:
            self._close_stream()

    @property
    def num_seqs(self) -> int:
        return self.dataset.num_seqs

    def _epoch_lengths(self) -> dict[str, Array] | None:
        return self.dataset._epoch_lengths() if self._has_random_access() else None

    def _can_be_split(self) -> bool:
        return self.dataset._can_be_split()

    def _requested_workers(self) -> int:
        return self.dataset._requested_workers()

    def set_seq_ordering(self, seq_ordering: str) -> None:
        self._options = self._options | {"seq_ordering": seq_ordering}
        self.dataset.set_seq_ordering(seq_ordering)

    def supports_seq_order_sorting(self) -> bool:
        return self.dataset.supports_seq_order_sorting()

    def supports_sharding(self) -> bool:
        return self.dataset.supports_sharding()

    def _is_sharded(self) -> bool:
        return self.dataset._is_sharded()

    def get_all_tags(self) -> list[str]:
        return list(self._corpus_tags())

    def _corpus_tags(self) -> Strings:
        return self.dataset._corpus_tags()

    def get_total_num_seqs(self, *, fast: bool = False) -> int:
        return self.dataset.get_total_num_seqs(fast=fast)

    def sort_lengths(self) -> Array | None:
        return self.dataset.sort_lengths()

    def get_current_seq_order(self) -> Indices:
        return self.dataset.get_current_seq_order()

    def have_corpus_seq_idx(self) -> bool:
        return self.dataset.have_corpus_seq_idx()
