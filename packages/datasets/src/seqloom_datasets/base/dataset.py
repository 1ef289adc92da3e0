"""The protocol that every dataset follows."""

import contextlib
import functools
import hashlib
import itertools
import os
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, Self

import numpy as np

from seqloom.errors import ArgumentError, ConfigError, DataError, did_you_mean
from seqloom_datasets.arrays import Array
from seqloom_datasets.base.numbers_dict import NumbersDict
from seqloom_datasets.base.ordering import Ordering, partition
from seqloom_datasets.base.seq import DatasetSeq
from seqloom_datasets.files import PathLike
from seqloom_datasets.options import check_count
from seqloom_datasets.strings import PackedStrings, Strings
from seqloom_datasets.tag_files import read_lengths, read_tags
from seqloom_datasets.vocab import Utf8ByteTargets
from seqloom_datasets.workers import in_workers, note_sequence

Tags = Sequence[str]
Indices = Sequence[int] | Array

_SEQS_PER_MESSAGE = 32
NUM_SEEDS = 2**32
"""NumPy's ``RandomState`` takes seeds below this."""


class _RemembersArguments:
    _construction: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        instance = super().__new__(cls)
        instance._construction = args, kwargs
        return instance


class Dataset(_RemembersArguments):
    """Sequences, each a dict of arrays with a tag, in an order that depends on the epoch.

    To read one, use :class:`EpochBatches`, or ``init_seq_order(epoch)`` and then :meth:`iter_seqs`. To write one,
    derive from :class:`CorpusDataset` if any sequence can be read at any time, and else from :class:`CachedDataset2`.

    ``seq_idx`` is a position in the current epoch, and a corpus index one in the stored order. The manual's page on
    datasets describes the options. Those from ``window`` to ``chunking`` and from ``shuffle_frames_of_nseqs`` to
    ``chunking_variance`` are only stored: cutting sequences is the job of :class:`Batching`.
    """

    def __init__(
        self,
        name: str | None = None,
        window: int = 1,
        context_window: Any = None,
        chunking: Any = None,
        seq_ordering: str | Callable[[int], str] = "default",
        fixed_random_seed: int | None = None,
        random_seed_offset: int | None = None,
        partition_epoch: int | None = None,
        repeat_epoch: int | None = None,
        seq_list_filter_file: PathLike | None = None,
        unique_seq_tags: bool = False,
        seq_order_seq_lens_file: PathLike | None = None,
        shuffle_frames_of_nseqs: int = 0,
        min_chunk_size: Any = 0,
        chunking_variance: float = 0,
        estimated_num_seqs: int | None = None,
        _num_shards: int = 1,
        _shard_index: int = 0,
    ):
        self.name = name or type(self).__name__
        self.window, self.context_window, self.chunking = window, context_window, chunking
        self.shuffle_frames_of_nseqs, self.min_chunk_size = shuffle_frames_of_nseqs, min_chunk_size
        self.chunking_variance, self._estimated_num_seqs = chunking_variance, estimated_num_seqs
        if fixed_random_seed is not None:
            seed = int(fixed_random_seed) if isinstance(fixed_random_seed, bool) else fixed_random_seed
            fixed_random_seed = check_count(self, "fixed_random_seed", seed, least=0, below=NUM_SEEDS)
        self.seq_ordering, self.fixed_random_seed = seq_ordering, fixed_random_seed
        if random_seed_offset is None:
            random_seed_offset = int(os.environ.get("RETURNN_RANDOM_SEED_OFFSET", 0))
        self.random_seed_offset = check_count(self, "random_seed_offset", random_seed_offset, least=-NUM_SEEDS)
        self.partition_epoch = check_count(self, "partition_epoch", partition_epoch or 1)
        self.repeat_epoch = check_count(self, "repeat_epoch", repeat_epoch or 1)
        self.seq_tags_filter = set(read_tags(seq_list_filter_file)) if seq_list_filter_file else None
        self.unique_seq_tags, self._seq_order_seq_lens_file = unique_seq_tags, seq_order_seq_lens_file
        self.num_shards, self.shard_index = _num_shards, _shard_index
        self.epoch: int | None = None
        """The current epoch, or None before the first."""
        self.num_inputs = 0
        """The dim of the key ``data``."""
        self.num_outputs: dict[str, Any] = {}
        """Per key, its dim and its rank with the time axis."""
        self.labels: dict[str, list[str]] = {}
        """Per key that has them, the label of each class."""
        if not callable(seq_ordering):
            Ordering.parse(seq_ordering)
        if min(self.partition_epoch, self.repeat_epoch) != 1:
            raise ConfigError(
                f"{self} has partition_epoch={partition_epoch} and repeat_epoch={repeat_epoch}, "
                "but only one may be above 1."
            )

    def __repr__(self) -> str:
        kind = type(self).__name__
        name = getattr(self, "name", kind)
        return kind if name == kind else f"{kind} {name!r}"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is constructed from the same arguments, so that open files and indices are not pickled."""
        state = {name: getattr(self, name) for name in ("epoch", "seq_ordering", "partition_epoch")}
        return _construct, (type(self), *self._construction), state

    # Epochs

    def initialize(self) -> None:
        """Finish the construction. :func:`init_dataset` calls this."""
        self.init_seq_order()

    def init_seq_order(
        self, epoch: int | None = None, seq_list: Tags | None = None, seq_order: Indices | None = None
    ) -> bool:
        """Start an epoch, counted from 1. Tags in ``seq_list`` or corpus indices in ``seq_order`` replace its order."""
        if epoch is not None and epoch < 0:
            raise ArgumentError(f"Epochs are counted from 1, so {self} has no epoch {epoch}.")
        self.epoch = epoch
        return True

    def finish_epoch(self, *, free_resources: bool = False) -> None:
        """Let go of what the epoch needed, and with ``free_resources`` of whatever can be opened again."""

    def set_seq_ordering(self, seq_ordering: str) -> None:
        """Change the ordering of later epochs, in whichever inner dataset decides it."""
        self.seq_ordering = seq_ordering

    def supports_seq_order_sorting(self) -> bool:
        """Whether orderings that sort by length work."""
        return False

    def supports_sharding(self) -> bool:
        """Whether ``_num_shards`` and ``_shard_index`` are honoured."""
        return False

    def _is_sharded(self) -> bool:
        """Whether an epoch holds only this process's share of the data."""
        return self.num_shards > 1

    def get_seq_order_for_epoch(
        self, epoch: int | None, num_seqs: int, get_seq_len: Callable[[int], float] | Array | None = None
    ) -> Array:
        """The corpus indices of an epoch, by this dataset's options. Lengths come from a function or an array."""
        epoch = epoch or 1
        ordering = self._ordering_for_epoch(epoch)
        seed = self._get_random_seed_for_epoch(epoch, ordering.epochs_per_seed)
        order = ordering.apply(num_seqs, seed, lambda: self._lengths_to_sort_by(ordering, num_seqs, get_seq_len))
        if self.unique_seq_tags:
            order = order[np.sort(np.unique(self._first_with_same_tag[order], return_index=True)[1])]
        part = (epoch - 1) % self.partition_epoch * self.num_shards + self.shard_index
        order = partition(order, self.partition_epoch * self.num_shards, part)
        if self.repeat_epoch > 1:
            order = np.tile(order, self.repeat_epoch)
        return order if self.seq_tags_filter is None else order[self._passes_tag_filter[order]]

    def _ordering_for_epoch(self, epoch: int | None) -> Ordering:
        return Ordering.parse(self.seq_ordering(epoch or 1) if callable(self.seq_ordering) else self.seq_ordering)

    def _get_random_seed_for_epoch(self, epoch: int | None, num_epochs_fixed: int = 1) -> int:
        if self.fixed_random_seed is not None:
            return self.fixed_random_seed
        full_epochs = ((epoch or 1) - 1) // self.partition_epoch
        return (full_epochs // num_epochs_fixed + 1 + self.random_seed_offset) % NUM_SEEDS

    def seed_for_seq(self, index: int) -> int:
        """A seed for augmenting the sequence with this corpus index in the current epoch.

        It does not depend on the order or on the workers. ``fixed_random_seed`` makes all epochs alike.
        """
        epoch = (self.epoch or 1) if self.fixed_random_seed is None else 0
        identity = f"{self._get_random_seed_for_epoch(self.epoch)} {epoch} {index}".encode()
        return int.from_bytes(hashlib.blake2b(identity, digest_size=4).digest()) >> 1

    def _lengths_to_sort_by(
        self, ordering: Ordering, num_seqs: int, source: Callable[[int], float] | Array | None
    ) -> Array:
        if self._seq_order_seq_lens_file:
            return self._lengths_from_file
        if source is None and not ordering.is_binned:
            return np.zeros(num_seqs, np.int8)  # Evaluation asks for `sorted` by default, only to save on padding.
        if source is None:
            raise ConfigError(
                f"{self} does not know its lengths, so it cannot use seq_ordering={self.seq_ordering!r}. "
                "Use 'default' or 'random', or give the lengths in seq_order_seq_lens_file."
            )
        return np.array([source(index) for index in range(num_seqs)]) if callable(source) else source

    def _warn_of_options(self, advice: str, **options: object) -> None:
        """For general options that this class ignores."""
        for option, value in options.items():
            if value:
                warnings.warn(f"{option} has no effect on {self}. {advice}", stacklevel=1)

    def _forget_corpus(self) -> None:
        """Call this when the corpus has changed."""
        for name in ("_lengths_from_file", "_first_with_same_tag", "_passes_tag_filter"):
            self.__dict__.pop(name, None)

    @functools.cached_property
    def _lengths_from_file(self) -> Array:
        assert self._seq_order_seq_lens_file
        return read_lengths(self._seq_order_seq_lens_file, self._corpus_tags())

    @functools.cached_property
    def _first_with_same_tag(self) -> Array:
        tags = self._corpus_tags()
        return tags.find(tags)

    @functools.cached_property
    def _passes_tag_filter(self) -> Array:
        wanted, tags = self.seq_tags_filter or set(), self._corpus_tags()
        passes = np.fromiter((tag in wanted for tag in tags), bool, len(tags))
        if len(tags) and not passes.any():
            raise DataError(f"The seq_list_filter_file of {self} names none of its tags, such as {tags[0]!r}.")
        return passes

    # The sequences of the current epoch

    @property
    def num_seqs(self) -> int:
        """The length of the current epoch. Raises ``NotImplementedError`` if it is not known."""
        raise NotImplementedError(f"{self} does not know how many sequences this epoch has.")

    @property
    def estimated_num_seqs(self) -> int | None:
        """The length of the current epoch, or a guess at it."""
        known = self.num_seqs_if_known()
        return self._estimated_num_seqs if known is None else known

    def num_seqs_if_known(self) -> int | None:
        """The length of the current epoch, or None."""
        try:
            return self.num_seqs
        except Exception:  # The protocol lets a subclass raise anything here.
            return None

    def is_less_than_num_seqs(self, n: int) -> bool:
        """Whether the epoch has a sequence at this position."""
        return n < self.num_seqs

    def load_seqs(self, start: int, end: int) -> None:
        """Make the positions from ``start`` to before ``end`` available. Earlier ones may be dropped."""
        self._load_seqs(start, end)

    def _load_seqs(self, start: int, end: int) -> None:
        pass

    def get_data(self, seq_idx: int, key: str) -> Array:
        """One array of a loaded sequence."""
        raise NotImplementedError(f"{type(self).__name__} must implement get_data.")

    def get_tag(self, sorted_seq_idx: int) -> str:
        """The name of a loaded sequence."""
        return f"seq-{sorted_seq_idx}"

    def get_seq_length(self, seq_idx: int) -> NumbersDict:
        """The length of each key of a loaded sequence. A scalar counts as 1."""
        shapes = {key: np.shape(self.get_data(seq_idx, key)) for key in self.get_data_keys()}
        return NumbersDict({key: shape[0] if shape else 1 for key, shape in shapes.items()})

    def get_complete_frac(self, sorted_seq_idx: int, *, allow_only_lr_suitable: bool = False) -> float | None:
        """The share of the epoch that is done after this sequence: a guess or, with the flag, None if it is unknown."""
        if total := self.num_seqs_if_known():
            return (sorted_seq_idx + 1) / total
        if allow_only_lr_suitable:
            return None
        return (sorted_seq_idx + 1) / max(self._estimated_num_seqs or 1000, sorted_seq_idx + 2)

    def _read_seq_at(self, seq_idx: int) -> DatasetSeq:
        """Load the sequence at a position, and return all of it."""
        self.load_seqs(seq_idx, seq_idx + 1)
        data = {key: self.get_data(seq_idx, key) for key in self.get_data_keys()}
        done = self.get_complete_frac(seq_idx, allow_only_lr_suitable=True)
        return DatasetSeq(seq_idx, data, None, self.get_tag(seq_idx), done)

    def iter_seqs(self, *, start: int = 0, step: int = 1, num_workers: int = 0) -> Generator[DatasetSeq, None, None]:
        """The sequences ``start``, ``start + step``, ... of the current epoch.

        With random access, ``num_workers`` processes share the reading. The result does not depend on their number.
        """
        if not self._has_random_access():
            yield from itertools.islice(self._iter_forward(num_workers), start, None, step)
            return
        positions = range(start, self.num_seqs, step)
        num_workers = min(max(num_workers, self._requested_workers()), len(positions))
        if not num_workers:
            yield from map(self._read_seq_at, positions)
            return
        size = min(_SEQS_PER_MESSAGE, len(positions) // num_workers)

        def read_blocks(worker: int, count: int) -> Iterator[list[DatasetSeq]]:
            for first in range(worker * size, len(positions), count * size):
                yield [self._read_seq_at(position) for position in positions[first : first + size]]

        with contextlib.closing(in_workers(read_blocks, num_workers, epoch=self.epoch)) as blocks:
            yield from itertools.chain.from_iterable(blocks)

    def _iter_forward(self, num_workers: int) -> Iterator[DatasetSeq]:
        """Every sequence in turn. ``num_workers`` is for subclasses that can make use of some even so."""
        tag = None
        for position in itertools.count():
            try:
                if not self.is_less_than_num_seqs(position):
                    return
                seq = self._read_seq_at(position)
            except Exception as error:
                error.add_note(f"While reading sequence {position} of {self}" + (f", after {tag!r}." if tag else "."))
                raise
            note_sequence(tag := seq.seq_tag, "after")
            yield seq

    def _has_random_access(self) -> bool:
        """Whether the epoch's sequences can be read in any order, and by several processes, with the same result."""
        return False

    def _can_be_split(self) -> bool:
        """Whether asking for parts of the current order, as ``seq_order``, gives the epoch's sequences."""
        return True

    def _epoch_lengths(self) -> dict[str, Array] | None:
        """Per key with a time axis, the lengths in the epoch's order. None unless they are exact and cost no reading.

        A dataset that gives them must have random access.
        """
        return None

    def _requested_workers(self) -> int:
        """How many processes the dataset's own options ask to be read by."""
        return 0

    # The corpus

    def get_all_tags(self) -> list[str]:
        """The tags of the whole corpus, in stored order."""
        raise NotImplementedError(f"{self} cannot list its tags.")

    def _corpus_tags(self) -> Strings:
        """The same as :meth:`get_all_tags`, in compact form."""
        return PackedStrings(self.get_all_tags())

    def get_total_num_seqs(self, *, fast: bool = False) -> int:
        """The size of the whole corpus."""
        raise NotImplementedError(f"{self} does not know the size of its corpus.")

    def sort_lengths(self) -> Array | None:
        """For each corpus index, the length that orderings sort by, if that is known."""
        return None

    def get_current_seq_order(self) -> Indices:
        """The corpus indices of the current epoch."""
        raise NotImplementedError(f"{self} cannot tell its order.")

    def have_corpus_seq_idx(self) -> bool:
        """Whether :meth:`get_corpus_seq_idx` works."""
        return False

    def get_corpus_seq_idx(self, seq_idx: int) -> int:
        """The corpus index of a position."""
        return int(self.get_current_seq_order()[seq_idx])

    def have_get_corpus_seq(self) -> bool:
        """Whether :meth:`get_corpus_seq` works."""
        return False

    def get_corpus_seq(self, corpus_seq_idx: int) -> DatasetSeq:
        """Any sequence of the corpus, whatever the epoch's order."""
        raise NotImplementedError(f"{self} has no random access.")

    # Keys

    def get_data_keys(self) -> list[str]:
        """The names of each sequence's arrays."""
        return list(dict.fromkeys(["data"] * bool(self.num_inputs) + list(self.num_outputs or ())))

    def get_target_list(self) -> list[str]:
        """All keys but ``data``."""
        return [key for key in self.get_data_keys() if key != "data"]

    def get_data_dim(self, key: str) -> int:
        """The number of classes of a sparse key, or the size of a dense one's last axis."""
        return int(self._dim_and_rank(key)[0] or 0)

    def is_data_sparse(self, key: str) -> bool:
        """Whether the key holds class indices."""
        return self._dim_and_rank(key)[1] <= 1

    def get_data_dtype(self, key: str) -> str:
        """The name of the key's dtype, or ``"string"``."""
        return "int32" if self.is_data_sparse(key) else "float32"

    def get_data_shape(self, key: str) -> list[int | None]:
        """The key's shape without the time axis."""
        dim, rank = self._dim_and_rank(key)
        return [None] * (rank - 1) if self.is_data_sparse(key) or rank < 2 else [*[None] * (rank - 2), dim]

    def can_serialize_data(self, key: str) -> bool:
        """Whether the key has labels."""
        return len(self.labels.get(key) or ()) > 1

    def serialize_data(self, key: str, data: Array) -> str:
        """Class indices as text. Labels are joined with spaces, unless each is one character or byte."""
        labels = self.labels[key]
        if labels[1:] == [chr(byte) for byte in range(1, 256)]:  # An HDF file cannot store the label of byte 0.
            return Utf8ByteTargets().get_seq_labels(data)
        return ("" if all(len(label) == 1 for label in labels) else " ").join(labels[index] for index in data)

    def _dim_and_rank(self, key: str) -> tuple[int | None, int]:
        if key in (self.num_outputs or ()):
            dim, rank = self.num_outputs[key]
            return dim, rank
        if key == "data" and self.num_inputs:
            return self.num_inputs, 2
        raise self._unknown_key(key)

    def _unknown_key(self, key: str) -> DataError:
        keys = self.get_data_keys()
        return DataError(f"{self} has no key {key!r}, only {keys}.{did_you_mean(key, keys)}")


def _construct(cls: type[Dataset], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Dataset:
    dataset = cls(*args, **kwargs)
    dataset.initialize()
    return dataset
