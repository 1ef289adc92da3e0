"""Datasets of the Hugging Face library ``datasets``."""

import functools
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from seqloom.errors import ConfigError, DataError, did_you_mean
from seqloom.libraries import require
from seqloom_datasets.arrays import Array
from seqloom_datasets.base.corpus import CorpusDataset
from seqloom_datasets.base.keys import keys_of_templates, vocab_of_template
from seqloom_datasets.file_cache import local_copy
from seqloom_datasets.files import reading
from seqloom_datasets.strings import NumberedStrings, PackedStrings

_ROWS_PER_READ = 1000


class HuggingFaceDataset(CorpusDataset):
    """One split of a dataset, whose columns ``data_format`` describes as ``extern_data`` does.

    ``dataset_opts`` holds the keywords of ``load_dataset``, a folder from ``save_to_disk``, a list of Arrow files, a
    dataset, or a function that returns one of these. ``map_func``, ``rename_columns`` and ``cast_columns`` then apply
    in this order. A text column with a ``vocab`` in its format is turned into ids. Sequences sort by the values in
    ``sorting_seq_len_column``, or by the lengths of those in ``sorting_seq_len_column_data``.
    """

    def __init__(
        self,
        dataset_opts: Any,
        *,
        use_file_cache: bool = False,
        map_func: Callable[[Any], Any] | None = None,
        rename_columns: Mapping[str, str] | None = None,
        cast_columns: Mapping[str, Mapping[str, Any]] | None = None,
        data_format: Mapping[str, Any],
        seq_tag_column: str | None = "id",
        sorting_seq_len_column_data: str | None = None,
        sorting_seq_len_column: str | None = None,
        **kwargs: Any,
    ):
        super().__init__(**kwargs)
        self._set_keys(keys_of_templates(data_format, "data_format"))
        library = require("HuggingFaceDataset", "datasets")
        table = _load(library, dataset_opts() if callable(dataset_opts) else dataset_opts, use_file_cache)
        table = map_func(table) if map_func else table
        if not isinstance(table, library.Dataset):
            splits = f", of {list(table)}" if isinstance(table, Mapping) else ""
            raise ConfigError(f"{self} needs one split{splits}, without streaming, not a {type(table).__name__}.")
        table = table.rename_columns(dict(rename_columns)) if rename_columns else table
        for column, feature in library.Features.from_dict(dict(cast_columns or {})).items():
            table = table.cast_column(column, feature)
        self.hf_dataset = table
        self._length_column, self._length_data_column = sorting_seq_len_column, sorting_seq_len_column_data
        for column in (*data_format, seq_tag_column, sorting_seq_len_column, sorting_seq_len_column_data):
            if column is not None and column not in (columns := table.column_names):
                raise ConfigError(f"{self} has no column {column!r}, only {columns}.{did_you_mean(column, columns)}")
        self._rows = table.select_columns(list(data_format)).with_format("numpy")
        self._vocabs = {key: vocab_of_template(template) for key, template in data_format.items()}
        self._tags = NumberedStrings("seq-", len(table))
        if seq_tag_column is not None:
            self._tags = PackedStrings(map(str, self._column(seq_tag_column)))

    def _column(self, name: str) -> Any:
        blocks = self.hf_dataset.select_columns([name]).with_format(None).iter(_ROWS_PER_READ)
        return (value for block in blocks for value in block[name])

    def read_corpus_seq(self, index: int) -> dict[str, Array]:
        arrays = {}
        for key, value in self._rows[index].items():
            info, vocab = self._key_infos[key], self._vocabs[key]
            if isinstance(value, str) and vocab:
                arrays[key] = self._encode(vocab, str(value), index, info.dtype)
            elif value is None or (isinstance(value, str) and info.dtype != "string"):
                raise DataError(f"{key!r} is {value!r:.40}, not {info.dtype}. A text needs a 'vocab' in data_format.")
            else:
                arrays[key] = np.array(_samples(value), str if info.dtype == "string" else info.dtype)
        return arrays

    def sort_lengths(self) -> Array | None:
        return self._lengths

    @functools.cached_property
    def _lengths(self) -> Array | None:
        if self._length_column:
            return np.fromiter(self._column(self._length_column), np.float64)
        if self._length_data_column:
            return np.fromiter((len(_samples(value)) for value in self._column(self._length_data_column)), np.int64)
        return None


def _samples(value: Any) -> Any:
    """The waveform of an audio cell, and any other cell as it is."""
    return value["array"] if isinstance(value, dict) or hasattr(value, "get_all_samples") else value


def _load(library: Any, source: Any, use_file_cache: bool) -> Any:
    if isinstance(source, Mapping) and not isinstance(source, library.DatasetDict):
        table = library.load_dataset(**source)
    elif isinstance(source, str | os.PathLike):
        with reading(source):
            table = library.load_from_disk(os.fspath(source))
    else:
        table = source
    if use_file_cache and isinstance(table, library.Dataset) and table.cache_files:
        copied = _load(library, [entry["filename"] for entry in table.cache_files], use_file_cache)
        return copied if len(copied) == len(table) else table  # A slice of a split is not in files of its own.
    if not isinstance(table, list | tuple):
        return table
    paths = map(local_copy if use_file_cache else os.fspath, table)
    return library.concatenate_datasets([library.Dataset.from_file(path) for path in paths])
