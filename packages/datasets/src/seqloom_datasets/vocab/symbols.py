"""The vocabulary behind the older options of ``LmDataset``, which list symbols and not labels."""

import re
from collections.abc import Iterable, Sequence

from seqloom.errors import DataError
from seqloom_datasets.files import PathLike, read_text
from seqloom_datasets.literals import parse_dict
from seqloom_datasets.vocab.base import Vocabulary
from seqloom_datasets.vocab.formats import LabelIndex, read_symbol_map, read_vocab_file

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
        self._index = read_symbol_map(path) if has_ids else read_vocab_file(path)
        super().__init__(path, unknown_label=unknown_symbol, seq_postfix=seq_end_symbol or None)
        self.word_based, self.word_end_symbol, self.collapse_spaces = word_based, word_end_symbol, collapse_spaces
        self._removed = str.maketrans("", "", remove_chars)
        self._replacements: dict[str, Sequence[str]] = {}
        for line, symbol, text in parse_dict(read_text(replace_map_file), replace_map_file) if replace_map_file else ():
            if not isinstance(symbol, str) or not isinstance(text, str):
                raise DataError(f"{replace_map_file}, line {line}: expected a symbol and the text that replaces it.")
            self._replacements[symbol] = self._parse(text)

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
