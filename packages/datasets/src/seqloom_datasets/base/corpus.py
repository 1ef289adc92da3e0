"""The base of datasets in which any sequence can be read at any time."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from seqloom.errors import ArgumentError, DataError, SeqloomError
from seqloom_datasets.arrays import Array
from seqloom_datasets.base.dataset import Indices, Tags
from seqloom_datasets.base.declared import DeclaredDataset
from seqloom_datasets.base.seq import DatasetSeq
from seqloom_datasets.strings import PackedStrings, Strings
from seqloom_datasets.vocab import UnknownLabelError
from seqloom_datasets.workers import note_sequence


class CorpusDataset(DeclaredDataset):
    """A fixed list of sequences. It gets every ordering, sharding and parallel loading from this class.

    A subclass sets ``tags``, calls :meth:`declare_keys` and implements :meth:`read_corpus_seq`. With
    :meth:`sort_lengths` it can be sorted, and with :meth:`corpus_lengths` its batches are planned ahead.
    """

    def __init__(self, **kwargs: Any):
        super().__init__(**kwargs)
        self.tags: Strings = PackedStrings()
        self.sources: list[str] = []
        """The files that it reads, for messages."""
        self._requested: tuple[Tags | None, Indices | None] = None, None

    def __repr__(self) -> str:
        sources = getattr(self, "sources", [])
        more = f" and {len(sources) - 3} more" if len(sources) > 3 else ""
        return super().__repr__() + (f" ({', '.join(sources[:3])}{more})" if sources else "")

    def read_corpus_seq(self, index: int) -> Mapping[str, Any]:
        """The arrays of the sequence with this corpus index. Draw anything random from :meth:`seed_for_seq`."""
        raise NotImplementedError(f"{type(self).__name__} must implement read_corpus_seq.")

    def corpus_lengths(self) -> dict[str, Array] | None:
        """Per key with a time axis, the exact length for each corpus index."""
        return None

    def locate(self, index: int) -> str:
        """Where a sequence is stored, for messages."""
        return f"{self}, sequence {self.tags[index]!r}"

    def initialize(self) -> None:
        if not self.get_total_num_seqs():
            raise DataError(f"{self} is empty.")
        super().initialize()

    def init_seq_order(
        self, epoch: int | None = None, seq_list: Tags | None = None, seq_order: Indices | None = None
    ) -> bool:
        super().init_seq_order(epoch=epoch)
        self._requested = seq_list, seq_order
        self.__dict__.pop("order", None)
        if not (epoch is None and seq_list is None and seq_order is None):
            self._num_seqs = len(self.order)
        return True

    @functools.cached_property
    def order(self) -> Array:
        """The corpus indices of the current epoch. Before the first epoch, they are computed only on demand."""
        return self._make_order(*self._requested)

    def _make_order(self, seq_list: Tags | None, seq_order: Indices | None) -> Array:
        total = self.get_total_num_seqs()
        if seq_order is not None:
            order = np.asarray(seq_order, np.int64)
            if len(order) and not 0 <= order.min() <= order.max() < total:
                raise ArgumentError(f"seq_order has indices outside of the {total} sequences of {self}.")
            return order
        if seq_list is not None:
            order = self.tags.find(seq_list)
            if (order < 0).any():
                raise DataError(f"{self} has no sequence with the tag {seq_list[int(order.argmin())]!r}.")
            return order
        return self._own_order()

    def _own_order(self) -> Array:
        sorts = self._ordering_for_epoch(self.epoch).needs_lengths and not self._seq_order_seq_lens_file
        lengths = self.sort_lengths() if sorts else None
        return self.get_seq_order_for_epoch(self.epoch, self.get_total_num_seqs(), lengths)

    def _can_jump(self) -> bool:
        return True

    def _collect_single_seq(self, seq_idx: int) -> DatasetSeq | None:
        return self._read(self.order.item(seq_idx), seq_idx) if seq_idx < len(self.order) else None

    def _read(self, index: int, seq_idx: int) -> DatasetSeq:
        note_sequence(tag := self.tags[index])
        try:
            return DatasetSeq(seq_idx, self.read_corpus_seq(index), None, tag)
        except SeqloomError as error:
            if type(error) not in (DataError, UnknownLabelError):
                raise
            raise type(error)(f"{self.locate(index)}: {error}") from error.__cause__
        except Exception as error:
            error.add_note(f"While reading {self.locate(index)}.")
            raise

    def epoch_lengths(self) -> dict[str, Array] | None:
        lengths = self.corpus_lengths() if self.has_random_access() else None
        return None if lengths is None else {key: values[self.order] for key, values in lengths.items()}

    @property
    def num_seqs(self) -> int:
        return len(self.order)

    def is_less_than_num_seqs(self, n: int) -> bool:
        return n < len(self.order)

    def get_tag(self, sorted_seq_idx: int) -> str:
        return self.tags[self.order.item(sorted_seq_idx)]

    def corpus_tags(self) -> Strings:
        return self.tags

    def get_all_tags(self) -> list[str]:
        return list(self.tags)

    def get_total_num_seqs(self, *, fast: bool = False) -> int:
        return len(self.tags)

    def get_current_seq_order(self) -> Array:
        return self.order

    def get_corpus_seq(self, corpus_seq_idx: int) -> DatasetSeq:
        return self._read(corpus_seq_idx, corpus_seq_idx)

    def have_corpus_seq_idx(self) -> bool:
        return True

    def have_get_corpus_seq(self) -> bool:
        return True

    def supports_sharding(self) -> bool:
        return True

    def supports_seq_order_sorting(self) -> bool:
        return bool(self._seq_order_seq_lens_file) or self.sort_lengths() is not None
