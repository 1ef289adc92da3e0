"""The vocabulary behind the older options of ``LmDataset``, which list symbols and not labels."""

import re
from collections.abc import Iterable, Mapping, Sequence

from seqloom.errors import DataError
from seqloom_datasets.files import PathLike, numbered_lines, read_text, suffix_of
from seqloom_datasets.literals import parse_dict
from seqloom_datasets.vocab.base import Vocabulary
from seqloom_datasets.vocab.formats import LabelIndex, index_labels, read_vocab_file

_CHARACTER = re.compile(r"\[[^]]*\]|.")


class SymbolVocabulary(Vocabulary):
    """Splits into characters or words. Text in square brackets is one symbol, and other brackets are dropped."""

    def __init__(
        self,
        path: PathLike,
        *,
        has_ids: bool,
        word_based: bool,
        word_end_symbol: str | None,
        seq_end_symbol: str | None,
        unknown_symbol: str | None,
        replace_map_file: PathLike | None,
        remove_chars: str = "(){}",
        collapse_spaces: bool = True,
    ):
        self._index = _read_symbol_map(path) if has_ids else read_vocab_file(path)
        super().__init__(path, unknown_label=unknown_symbol, seq_postfix=seq_end_symbol or None)
        self.word_based, self.word_end_symbol, self.collapse_spaces = word_based, word_end_symbol, collapse_spaces
        self._removed = str.maketrans("", "", remove_chars)
        self._replacements: Mapping[str, Sequence[str]] = {}
        if replace_map_file:
            entries = parse_dict(read_text(replace_map_file), replace_map_file)
            self._replacements = {symbol: self._parse(text) for _, symbol, text in entries}

    def _load(self, vocab_file: PathLike) -> LabelIndex:
        return self._index

    def _split(self, sentence: str) -> Iterable[str]:
        symbols = [new for symbol in self._parse(sentence) for new in self._replacements.get(symbol, (symbol,))]
        if self.word_end_symbol and not self.word_based:
            return [self.word_end_symbol if symbol == " " else symbol for symbol in [*symbols, " "]]
        return symbols

    def _parse(self, text: str) -> list[str]:
        text = text.translate(self._removed)
        if self.word_based:
            return text.split()
        return _CHARACTER.findall(" ".join(text.split()) if self.collapse_spaces else text)


def _read_symbol_map(path: PathLike) -> LabelIndex:
    """A dict of symbol -> id, or lines of ``symbol id``."""
    if suffix_of(path) == ".pkl" or read_text(path).lstrip().startswith("{"):
        return read_vocab_file(path)
    entries = []
    for number, line in numbered_lines(path):
        *symbol, index = line.rsplit(maxsplit=1)
        if not symbol or not index.isdecimal():
            raise DataError(f"{path}, line {number}: expected a symbol and its id, got {line!r}.")
        entries.append((number, symbol[0], int(index)))
    return index_labels(entries, path, "line")
