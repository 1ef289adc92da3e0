"""The base of datasets in which any sequence can be read at any time."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from seqloom.errors import ArgumentError, ConfigError, DataError, SeqloomError
from seqloom_datasets.arrays import Array
from seqloom_datasets.base.dataset import Indices, Tags
from seqloom_datasets.base.declared import DeclaredDataset
from seqloom_datasets.base.keys import keys_of_templates
from seqloom_datasets.base.seq import DatasetSeq
from seqloom_datasets.options import is_built_in
from seqloom_datasets.strings import PackedStrings, Strings
from seqloom_datasets.vocab import UnknownLabelError, Vocabulary
from seqloom_datasets.workers import note_sequence


class CorpusDataset(DeclaredDataset):
    """A fixed list of sequences. It gets every ordering, sharding and parallel loading from this class.

    A subclass calls :meth:`declare_tags` and :meth:`declare_keys` in its constructor, and implements
    :meth:`read_corpus_seq`. With :meth:`corpus_lengths` or :meth:`sort_lengths` it can be sorted by length.
    """

    def __init__(self, **kwargs: Any):
        super().__init__(**kwargs)
        self._tags: Strings = PackedStrings()
        self._sources: list[str] = []
        """The files that it reads, for messages."""
        self._requested: tuple[Tags | None, Indices | None] = None, None

    def __repr__(self) -> str:
        sources = getattr(self, "_sources", [])
        more = f" and {len(sources) - 3} more" if len(sources) > 3 else ""
        return super().__repr__() + (f" ({', '.join(sources[:3])}{more})" if sources else "")

    def declare_tags(self, tags: Iterable[str]) -> None:
        """Name the sequences, in their stored order. The place of a tag is the corpus index of its sequence."""
        packed = PackedStrings()
        for tag in tags:
            if not isinstance(tag, str):
                raise ArgumentError(f"declare_tags takes strings, but {self} gave it {tag!r:.80}.")
            packed.append(tag)
        self._tags = packed

    def declare_keys(self, keys: Mapping[str, Any]) -> None:
        """Say which arrays the sequences have, in the form of ``extern_data``. A batch dim may be left out."""
        self._set_keys(keys_of_templates(keys, "declare_keys"))

    def read_corpus_seq(self, index: int) -> Mapping[str, Any]:
        """The arrays of the sequence with this corpus index. Draw anything random from :meth:`seed_for_seq`."""
        raise NotImplementedError(f"{type(self).__name__} must implement read_corpus_seq.")

    def corpus_lengths(self) -> dict[str, Array] | None:
        """Optional: per key with a time axis, the exact length for each corpus index.

        An epoch's batches are then planned before anything is read, so that each worker makes whole batches.
        """
        return None

    def sort_lengths(self) -> Array | None:
        """For each corpus index, a number to sort by, or None. By default it is from :meth:`corpus_lengths`."""
        lengths = self.corpus_lengths()
        return lengths.get("data", next(iter(lengths.values()))) if lengths else None

    def _encode(self, vocab: Vocabulary, text: str, index: int, dtype: str = "int32") -> Array:
        """The ids of a text of the sequence with this corpus index."""
        if vocab._is_random:
            vocab.set_random_seed(self.seed_for_seq(index))
        return np.array(vocab.get_seq(text), dtype)

    def _locate(self, index: int) -> str:
        """Where a sequence is stored, for messages."""
        return f"{self}, sequence {self._tags[index]!r}"

    def initialize(self) -> None:
        if not self.get_total_num_seqs():
            hint = "" if is_built_in(self.read_corpus_seq) else " Does its constructor call declare_tags?"
            raise DataError(f"{self} is empty.{hint}")
        super().initialize()

    def init_seq_order(
        self, epoch: int | None = None, seq_list: Tags | None = None, seq_order: Indices | None = None
    ) -> bool:
        if len(self._tags) and not self.num_outputs:
            raise ConfigError(f"{self} has no keys. Its constructor must call declare_keys.")
        super().init_seq_order(epoch=epoch)
        self._requested = seq_list, seq_order
        self.__dict__.pop("_order", None)
        if not (epoch is None and seq_list is None and seq_order is None):
            self._num_seqs = len(self._order)
        return True

    @functools.cached_property
    def _order(self) -> Array:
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
            order = self._tags.find(seq_list)
            if (order < 0).any():
                raise DataError(f"{self} has no sequence with the tag {seq_list[int(order.argmin())]!r}.")
            return order
        return self._own_order()

    def _own_order(self) -> Array:
        sorts = self._ordering_for_epoch(self.epoch).needs_lengths and not self._seq_order_seq_lens_file
        lengths = self.sort_lengths() if sorts else None
        if lengths is not None:
            lengths = self._for_each_seq(lengths, "sort_lengths")
        return self.get_seq_order_for_epoch(self.epoch, self.get_total_num_seqs(), lengths)

    def _can_jump(self) -> bool:
        return True

    def _collect_single_seq(self, seq_idx: int) -> DatasetSeq | None:
        return self._read(self._order.item(seq_idx), seq_idx) if seq_idx < len(self._order) else None

    def _read(self, index: int, seq_idx: int) -> DatasetSeq:
        note_sequence(tag := self._tags[index])
        try:
            return DatasetSeq(seq_idx, self.read_corpus_seq(index), None, tag)
        except SeqloomError as error:
            if type(error) not in (DataError, UnknownLabelError):
                raise
            raise type(error)(f"{self._locate(index)}: {error}") from error.__cause__
        except Exception as error:
            error.add_note(f"While reading {self._locate(index)}.")
            raise

    def _epoch_lengths(self) -> dict[str, Array] | None:
        if not self._has_random_access() or (lengths := self.corpus_lengths()) is None:
            return None
        if lengths.keys() != (timed := {key for key, info in self._key_infos.items() if info.has_time}):
            raise DataError(
                f"corpus_lengths of {self} has the keys {sorted(lengths)}, but needs all that are declared with a time "
                f"axis: {sorted(timed)}. If only some lengths are known, implement sort_lengths instead."
            )
        return {key: self._for_each_seq(values, "corpus_lengths")[self._order] for key, values in lengths.items()}

    def _for_each_seq(self, lengths: ArrayLike, method: str) -> Array:
        """What a subclass's method gave, as an array."""
        array, total = np.asarray(lengths), self.get_total_num_seqs()
        if array.shape != (total,):
            raise DataError(f"{method} of {self} must give {total} lengths, one per tag, not the shape {array.shape}.")
        return array

    @property
    def num_seqs(self) -> int:
        return len(self._order)

    def is_less_than_num_seqs(self, n: int) -> bool:
        return n < len(self._order)

    def get_tag(self, sorted_seq_idx: int) -> str:
        return self._tags[self._order.item(sorted_seq_idx)]

    def _corpus_tags(self) -> Strings:
        return self._tags

    def get_all_tags(self) -> list[str]:
        return list(self._tags)

    def get_total_num_seqs(self, *, fast: bool = False) -> int:
        return len(self._tags)

    def get_current_seq_order(self) -> Array:
        return self._order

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
