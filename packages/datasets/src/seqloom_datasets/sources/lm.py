"""The dataset of text files with one sequence per line."""

import itertools
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from seqloom.errors import ConfigError, DataError
from seqloom_datasets.arrays import Array
from seqloom_datasets.base.corpus import CorpusDataset
from seqloom_datasets.base.keys import KeyInfo
from seqloom_datasets.file_cache import local_copy
from seqloom_datasets.files import PathLike, as_paths
from seqloom_datasets.options import construct
from seqloom_datasets.sources.lines import LineFile
from seqloom_datasets.strings import NumberedStrings, PackedStrings
from seqloom_datasets.tag_files import read_tags
from seqloom_datasets.vocab.base import UnknownLabelError, Vocabulary, as_vocab
from seqloom_datasets.vocab.cleaners import Cleaners, get_cleaner
from seqloom_datasets.vocab.symbols import SymbolVocabulary


class LmDataset(CorpusDataset):
    """The lines of text files as the key ``data``. They sort by their size in bytes.

    The ids come from the vocabulary ``orth_vocab``. The older ``orth_symbols_file`` and ``orth_symbols_map_file`` split
    into characters or words and append ``seq_end_symbol``; the options from ``word_based`` to
    ``auto_replace_unknown_symbol`` go with them. ``add_delayed_seq_data`` adds the key ``delayed``, which is ``data``
    shifted behind a start symbol. Tags are ``line-N``, or the lines of ``seq_list_file``.
    """

    def __init__(
        self,
        corpus_file: PathLike | Sequence[PathLike] | Callable[[], PathLike],
        *,
        use_cache_manager: bool = False,
        skip_empty_lines: bool = True,
        seq_list_file: PathLike | Sequence[PathLike] | None = None,
        orth_vocab: Vocabulary | Mapping[str, Any] | None = None,
        orth_symbols_file: PathLike | None = None,
        orth_symbols_map_file: PathLike | None = None,
        orth_replace_map_file: PathLike | None = None,
        orth_post_process: Cleaners = None,
        word_based: bool = False,
        word_end_symbol: str | None = None,
        seq_end_symbol: str | None = "[END]",
        unknown_symbol: str | None = "[UNKNOWN]",
        parse_orth_opts: Mapping[str, Any] | None = None,
        phone_info: None = None,
        add_random_phone_seqs: int = 0,
        auto_replace_unknown_symbol: bool = False,
        log_auto_replace_unknown_symbols: int = 10,
        log_skipped_seqs: int = 10,
        error_on_invalid_seq: bool = True,
        add_delayed_seq_data: bool = False,
        delayed_seq_data_start_symbol: str = "[START]",
        dtype: str | None = None,
        tag_prefix: str | None = None,
        _debug_limit_line_count: int | None = None,
        **kwargs: Any,
    ):
        super().__init__(**kwargs)
        if phone_info or add_random_phone_seqs:
            raise ConfigError("LmDataset cannot turn words into phones (phone_info). Convert the text beforehand.")
        if orth_vocab is not None:
            self.orth_vocab = as_vocab(orth_vocab)
        elif symbols_file := orth_symbols_file or orth_symbols_map_file:
            options = {
                "path": symbols_file,
                "has_ids": not orth_symbols_file,
                "word_based": word_based,
                "word_end_symbol": word_end_symbol,
                "seq_end_symbol": seq_end_symbol,
                "unknown_symbol": unknown_symbol if auto_replace_unknown_symbol else None,
                "replace_map_file": orth_replace_map_file,
            }
            self.orth_vocab = construct(SymbolVocabulary, {**options, **(parse_orth_opts or {})}, "parse_orth_opts")
        else:
            raise ConfigError("LmDataset needs a vocabulary, such as orth_vocab={'vocab_file': 'words.txt'}.")
        self._clean = get_cleaner(orth_post_process)
        self._start_id = self.orth_vocab.label_to_id(delayed_seq_data_start_symbol) if add_delayed_seq_data else None
        self.dtype = _dtype_for(self.orth_vocab, dtype)
        keys = ["data", "delayed"] if add_delayed_seq_data else ["data"]
        self._set_keys(dict.fromkeys(keys, KeyInfo.of_vocab(self.orth_vocab, self.dtype)))

        self._sources = as_paths(corpus_file() if callable(corpus_file) else corpus_file)
        paths = map(local_copy, self._sources) if use_cache_manager else self._sources
        self._files = [LineFile(path, skip_empty_lines) for path in paths]
        *self._first_indices, total = itertools.accumulate(map(len, self._files), initial=0)
        total = min(total, _debug_limit_line_count or total)
        self._tags = NumberedStrings("line-" if tag_prefix is None else tag_prefix, total)
        if seq_list_file:
            self._tags = PackedStrings(itertools.chain.from_iterable(map(read_tags, as_paths(seq_list_file))))
            if len(self._tags) != total:
                raise DataError(f"{seq_list_file} has {len(self._tags)} tags, but {self} has {total} sequences.")
        self._skips_invalid = not error_on_invalid_seq

    def read_corpus_seq(self, index: int) -> dict[str, Array]:
        file, line = self._find(index)
        data = self._encode(self.orth_vocab, self._clean(file[line]), index, self.dtype)
        if self._start_id is None:
            return {"data": data}
        return {"data": data, "delayed": np.insert(data, 0, self._start_id)[:-1]}

    def _own_order(self) -> Array:
        order = super()._own_order()
        return order[np.fromiter(map(self._is_valid, order), bool, len(order))] if self._skips_invalid else order

    def _is_valid(self, index: int) -> bool:
        try:
            self.read_corpus_seq(index)
        except UnknownLabelError:
            return False
        return True

    def sort_lengths(self) -> Array:
        return np.concatenate([file.sizes for file in self._files])[: len(self._tags)]

    def _locate(self, index: int) -> str:
        file, line = self._find(index)
        return f"{file.path}, line {file.line_number(line)} (sequence {self._tags[index]!r})"

    def get_target_list(self) -> list[str]:
        return ["data"]

    def _find(self, index: int) -> tuple[LineFile, int]:
        number = bisect_right(self._first_indices, index) - 1
        return self._files[number], index - self._first_indices[number]


def _dtype_for(vocab: Vocabulary, dtype: str | None) -> str:
    if dtype is None:
        return "int8" if vocab.num_labels <= 128 else "uint8" if vocab.num_labels <= 256 else "int32"
    if np.dtype(dtype).kind not in "iu" or vocab.num_labels - 1 > np.iinfo(dtype).max:
        raise ConfigError(f"dtype={dtype!r} cannot hold the ids of {vocab}, which go up to {vocab.num_labels - 1}.")
    return dtype
