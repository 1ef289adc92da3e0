"""The dataset of HDF files."""

import os
from bisect import bisect_right
from collections.abc import Iterable
from typing import Any

import numpy as np

from seqloom.errors import DataError
from seqloom_datasets.arrays import Array
from seqloom_datasets.base.corpus import CorpusDataset
from seqloom_datasets.base.numbers_dict import NumbersDict
from seqloom_datasets.file_cache import local_copy
from seqloom_datasets.files import PathLike, as_paths
from seqloom_datasets.hdf.file import HdfFile
from seqloom_datasets.strings import PackedStrings


class HDFDataset(CorpusDataset):
    """The sequences of one or more HDF files, which must have the same keys and dims.

    ``use_cache_manager`` reads local copies. ``cache_byte_size`` has no effect: the files are mapped into memory, and
    the operating system caches them for all processes at once.
    """

    _tags: PackedStrings
    _bypassed = (*CorpusDataset._bypassed, "read_corpus_seq")

    def __init__(
        self,
        files: PathLike | Iterable[PathLike] | None = None,
        use_cache_manager: bool = False,
        cache_byte_size: int = 0,
        **kwargs: Any,
    ):
        super().__init__(**kwargs)
        self.files = self._sources
        """The paths that it reads."""
        if type(self).__init__ is HDFDataset.__init__:  # So that a copy has the files that are added later.
            self._construction = (self.files, use_cache_manager), kwargs
        self._use_cache_manager = use_cache_manager
        self._files: list[HdfFile] = []
        self._first_indices: list[int] = []
        for path in as_paths(files or ()):
            self.add_file(path)

    def add_file(self, filename: PathLike) -> None:
        """Append the sequences of a file. They take part from the next epoch on."""
        path, first_index = os.fspath(filename), len(self._tags)
        try:
            file = HdfFile(local_copy(path) if self._use_cache_manager else path, self._tags)
            if file.num_seqs:
                self._append(file, first_index)
        except BaseException:
            self._tags.truncate(first_index)
            raise
        self.files.append(path)

    def _append(self, file: HdfFile, first_index: int) -> None:
        if not self._files:
            self._set_keys(file.infos)
        elif (theirs := _signature(file)) != (ours := _signature(self._files[0])):
            raise DataError(f"{file.path} holds {theirs}, which does not match {ours} in {self._files[0].path}.")
        self._files.append(file)
        self._first_indices.append(first_index)
        self._forget_corpus()

    def get_data(self, seq_idx: int, key: str) -> Array:
        if self._customized:
            return super().get_data(seq_idx, key)
        if key not in self._key_infos:
            raise self._unknown_key(key)
        file, index = self._find(self._order.item(seq_idx))
        return file.read(key, index)

    def load_seqs(self, start: int, end: int) -> None:
        """There is nothing to load, and scripts call this for every sequence."""

    def get_seq_length(self, seq_idx: int) -> NumbersDict:
        if self._customized:
            return super().get_seq_length(seq_idx)
        file, index = self._find(self._order.item(seq_idx))
        return NumbersDict({key: bounds.item(index + 1) - bounds.item(index) for key, bounds in file.bounds.items()})

    def get_data_by_seq_tag(self, seq_tag: str, key: str) -> Array:
        """One array of the sequence with this tag."""
        if key not in self._key_infos:
            raise self._unknown_key(key)
        file, index = self._find(self._make_order([seq_tag], None).item())
        return file.read(key, index)

    def read_corpus_seq(self, index: int) -> dict[str, Array]:
        file, index = self._find(index)
        return {key: file.read(key, index) for key in file.bounds}

    def _locate(self, index: int) -> str:
        return f"{self._find(index)[0].path}, sequence {self._tags[index]!r}"

    def sort_lengths(self) -> Array:
        return self._lengths_of(next(iter(self._key_infos)))

    def corpus_lengths(self) -> dict[str, Array]:
        return {key: self._lengths_of(key) for key in self._key_infos}

    def finish_epoch(self, *, free_resources: bool = False) -> None:
        if free_resources:
            for file in self._files:
                file.close()

    def _find(self, index: int) -> tuple[HdfFile, int]:
        number = bisect_right(self._first_indices, index) - 1
        return self._files[number], index - self._first_indices[number]

    def _lengths_of(self, key: str) -> Array:
        lengths = np.empty(len(self._tags), np.int32)
        for first, file in zip(self._first_indices, self._files, strict=True):
            np.subtract(file.bounds[key][1:], file.bounds[key][:-1], out=lengths[first : first + file.num_seqs])
        return lengths


def _signature(file: HdfFile) -> dict[str, str]:
    return {
        key: f"{info.dim} classes" if info.sparse else str(["time", *info.shape]) for key, info in file.infos.items()
    }
