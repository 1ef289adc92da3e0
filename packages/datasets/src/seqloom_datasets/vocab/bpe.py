"""Byte-pair encoding, in the conventions of subword-nmt."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from seqloom.errors import ConfigError, DataError
from seqloom_datasets.files import PathLike, numbered_lines
from seqloom_datasets.vocab.base import Vocabulary

_END = "</w>"
_CACHED_WORDS = 2**16

T = TypeVar("T")


class _WordCache(dict[str, T]):
    """Results for recent words. Unlike ``functools.lru_cache``, it lets the vocabulary be pickled."""

    def of(self, word: str, compute: Callable[[str], T]) -> T:
        if word not in self:
            if len(self) >= _CACHED_WORDS:
                self.clear()
            self[word] = compute(word)
        return self[word]


class _SubwordVocabulary(Vocabulary):
    """Splits words into labels. A word such as ``$number`` stays whole, and so does a ``{ ... }`` group after it."""

    def _split(self, sentence: str) -> Iterable[str]:
        after_category = in_group = False
        for word in sentence.split():
            in_group = in_group or (after_category and word.startswith("{"))
            after_category = not in_group and word.startswith("$") and len(word) > 1
            yield from (word,) if in_group or after_category else self._split_word(word)
            in_group = in_group and word != "}"

    def _split_word(self, word: str) -> Sequence[str]:
        raise NotImplementedError


class BytePairEncoding(_SubwordVocabulary):
    """Applies the merges in ``bpe_file``. All pieces but the last of a word end in ``@@``."""

    def __init__(
        self, vocab_file: PathLike, bpe_file: PathLike, seq_postfix: Sequence[int] | None = None, **kwargs: Any
    ):
        super().__init__(vocab_file, seq_postfix=seq_postfix, **kwargs)
        self._ranks: dict[tuple[str, str], int] = {}
        self._end_is_attached = False
        for number, line in numbered_lines(bpe_file):
            if line.startswith("#version:") and not self._ranks:
                self._end_is_attached = line.split()[-1] != "0.1"
                continue
            left, _, right = line.partition(" ")
            if not right or " " in right:
                raise DataError(f"{bpe_file}, line {number}: expected two symbols to merge, got {line!r}.")
            self._ranks.setdefault((left, right), number)
        self._parts = {left + right: (left, right) for left, right in self._ranks}
        self._splits: _WordCache[list[str]] = _WordCache()

    def _split_word(self, word: str) -> Sequence[str]:
        return self._splits.of(word, self._find_split)

    def _find_split(self, word: str) -> list[str]:
        *pieces, last = self._merge(word)
        labels = [label for piece in pieces for label in self._labels_of(piece, is_last=False)]
        return [*labels, *self._labels_of(last, is_last=True)]

    def _merge(self, word: str) -> list[str]:
        symbols = [*word[:-1], word[-1] + _END] if self._end_is_attached else [*word, _END]
        while pairs := [pair for pair in itertools.pairwise(symbols) if pair in self._ranks]:
            left, right = min(pairs, key=self._ranks.__getitem__)
            merged = symbols[:1]
            for symbol in symbols[1:]:
                if symbol == right and merged[-1] == left:
                    merged[-1] += symbol
                else:
                    merged.append(symbol)
            symbols = merged
        return symbols[:-1] if symbols[-1] == _END else [*symbols[:-1], symbols[-1].removesuffix(_END)]

    def _labels_of(self, piece: str, is_last: bool) -> Iterator[str]:
        """The piece's label, or if the vocabulary lacks that, those of the two pieces that it was merged from."""
        label = piece if is_last else piece + "@@"
        left, right = self._parts.get(piece + _END * is_last, (piece, _END))
        if right == _END:
            left, right = self._parts.get(piece, ("", ""))
        if label in self._ids or not left:
            yield label
        else:
            yield from self._labels_of(left, is_last=False)
            yield from self._labels_of(right.removesuffix(_END), is_last)


class SamplingBytePairEncoding(_SubwordVocabulary):
    """Splits each word into known labels at random.

    It takes the longest piece that leads to a full split, but passes over each with the chance ``breadth_prob``. Either
    pieces that go on end in ``label_postfix_merge_symbol`` (``@@``), or words start with ``word_prefix_symbol``.
    """

    def __init__(
        self,
        vocab_file: PathLike,
        breadth_prob: float,
        seq_postfix: Sequence[int] | None = None,
        label_postfix_merge_symbol: str | None = "@@",
        word_prefix_symbol: str | None = None,
        **kwargs: Any,
    ):
        super().__init__(vocab_file, seq_postfix=seq_postfix, **kwargs)
        if not 0 <= breadth_prob <= 1:
            raise ConfigError(f"breadth_prob must lie between 0 and 1, not be {breadth_prob}.")
        self.breadth_prob = breadth_prob
        self._prefix = word_prefix_symbol or ""
        self._postfix = "" if word_prefix_symbol else label_postfix_merge_symbol or ""
        self._longest = max(map(len, self._ids))
        self._choices: _WordCache[list[list[tuple[int, str]]]] = _WordCache()
        self._random = random.Random(0)

    def set_random_seed(self, seed: int) -> None:
        self._random.seed(seed)

    def _split_word(self, word: str) -> Sequence[str]:
        word = self._prefix + word
        choices, labels, start = self._choices.of(word, self._find_choices), [], 0
        if not choices[0]:
            return [word]
        while start < len(word):
            *longer, shortest = choices[start]
            start, label = next((pick for pick in longer if self._random.random() >= self.breadth_prob), shortest)
            labels.append(label)
        return labels

    def _join(self, ids: list[int]) -> str:
        labels = [self.id_to_label(index) for index in ids]
        if self._prefix:
            return "".join(labels).replace(self._prefix, " ").strip()
        return "".join(f"{label} ".removesuffix(f"{self._postfix} ") for label in labels).strip()

    def _find_choices(self, word: str) -> list[list[tuple[int, str]]]:
        """For each place in a word, the end and the label of each piece that leads to a full split, longest first."""
        choices: list[list[tuple[int, str]]] = [[] for _ in word]
        for start in reversed(range(len(word))):
            for end in range(min(len(word), start + self._longest), start, -1):
                label = word[start:end] + self._postfix * (end < len(word))
                if label in self._ids and (end == len(word) or choices[end]):
                    choices[start].append((end, label))
        return choices
