"""Joining sequences end to end."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from seqloom.errors import DataError
from seqloom_datasets.arrays import Array
from seqloom_datasets.base.corpus import CorpusDataset
from seqloom_datasets.base.dataset import Indices, Tags
from seqloom_datasets.base.epoch_filter import EpochWiseFilter
from seqloom_datasets.base.keys import keys_of
from seqloom_datasets.base.seq import DatasetSeq
from seqloom_datasets.files import PathLike, as_paths
from seqloom_datasets.spec import init_dataset
from seqloom_datasets.strings import PackedStrings
from seqloom_datasets.tag_files import read_lengths, read_tags


class ConcatSeqsDataset(CorpusDataset):
    """Each line of ``seq_list_file`` names the sequences of ``dataset`` to join, with ``seq_tag_delim`` between them.

    ``seq_len_file`` is a dict of tag -> length, for sorting. The other options are dicts by key, and change each piece
    but the last: they remove a final label, and repeat the last frame up to a multiple of a number, or up to a
    (key, factor) times that key's length.
    """

    def __init__(
        self,
        dataset: Any,
        seq_list_file: PathLike,
        seq_len_file: PathLike,
        seq_tag_delim: str = ";",
        remove_in_between_postfix: Mapping[str, int] | None = None,
        repeat_in_between_last_frame_up_to_multiple_of: Mapping[str, int] | None = None,
        pad_narrow_data_to_multiple_of_target_len: Mapping[str, tuple[str, int]] | None = None,
        use_cache_manager: bool = False,
        epoch_wise_filter: Any = None,
        **kwargs: Any,
    ):
        super().__init__(**kwargs)
        self.dataset = init_dataset(dataset, parent_dataset=self)
        self._set_keys(keys_of(self.dataset))
        self._sources, self._tags = as_paths(seq_list_file), PackedStrings(read_tags(seq_list_file))
        self._seq_len_file, self._delimiter = seq_len_file, seq_tag_delim
        self._postfixes = remove_in_between_postfix or {}
        self._multiples = repeat_in_between_last_frame_up_to_multiple_of or {}
        self._targets = pad_narrow_data_to_multiple_of_target_len or {}
        self.epoch_wise_filter = EpochWiseFilter(epoch_wise_filter)
        self._counts = np.array([tag.count(seq_tag_delim) + 1 for tag in self._tags], np.int64)

    def sort_lengths(self) -> Array:
        return self._lengths

    @functools.cached_property
    def _lengths(self) -> Array:
        pieces = PackedStrings(piece for tag in self._tags for piece in tag.split(self._delimiter))
        return np.add.reduceat(read_lengths(self._seq_len_file, pieces), np.cumsum(self._counts) - self._counts)

    def _own_order(self) -> Array:
        return self.epoch_wise_filter._apply(self.epoch, super()._own_order(), self.sort_lengths())

    def _make_order(self, seq_list: Tags | None, seq_order: Indices | None) -> Array:
        order = super()._make_order(seq_list, seq_order)
        pieces = [piece for index in order.tolist() for piece in self._tags[index].split(self._delimiter)]
        self.dataset.init_seq_order(epoch=self.epoch, seq_list=pieces)
        self._bounds = np.cumsum([0, *self._counts[order]])
        return order

    def _can_jump(self) -> bool:
        return self.dataset._has_random_access()

    def have_get_corpus_seq(self) -> bool:
        return False

    def _requested_workers(self) -> int:
        return self.dataset._requested_workers()

    def _collect_single_seq(self, seq_idx: int) -> DatasetSeq | None:
        if seq_idx >= len(self._order):
            return None
        *inner, last = map(self.dataset._read_seq_at, range(self._bounds[seq_idx], self._bounds[seq_idx + 1]))
        pieces = [*map(self._prepare, inner), last.features]
        return DatasetSeq(
            seq_idx, {key: _join([p[key] for p in pieces]) for key in pieces[0]}, None, self.get_tag(seq_idx)
        )

    def _prepare(self, seq: DatasetSeq) -> dict[str, Array]:
        """The arrays of a piece that another follows."""
        arrays = dict(seq.features)
        for key, label in self._postfixes.items():
            if arrays[key][-1:].tolist() != [label]:
                raise DataError(f"{key!r} of {seq.seq_tag!r} does not end in {label}, which {self} should remove.")
            arrays[key] = arrays[key][:-1]
        for key, multiple in self._multiples.items():
            arrays[key] = _extend(arrays[key], -len(arrays[key]) % multiple)
        for key, (target, factor) in self._targets.items():
            arrays[key] = _extend(arrays[key], max(len(arrays[target]) * factor - len(arrays[key]), 0))
        return arrays


def _extend(frames: Array, count: int) -> Array:
    return np.concatenate([frames, frames[-1:].repeat(count, axis=0)])


def _join(pieces: list[Array]) -> Array:
    """Texts are joined with spaces, and of other scalars the first counts."""
    if pieces[0].ndim:
        return np.concatenate(pieces)
    return np.array(" ".join(map(str, pieces))) if pieces[0].dtype.kind == "U" else pieces[0]
