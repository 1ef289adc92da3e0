"""Vocabularies of characters and of bytes."""

from collections.abc import Iterable, Sequence
from typing import Any

from seqloom_datasets.arrays import Array
from seqloom_datasets.files import PathLike
from seqloom_datasets.vocab.base import WORD_START, Label, Vocabulary


class CharacterTargets(Vocabulary):
    """One id for each character, spaces included."""

    def __init__(
        self,
        vocab_file: PathLike | None = None,
        seq_postfix: Sequence[int] | None = None,
        unknown_label: Label = "@",
        labels: Sequence[str] | None = None,
        **kwargs: Any,
    ):
        super().__init__(vocab_file, seq_postfix=seq_postfix, unknown_label=unknown_label, labels=labels, **kwargs)

    def _split(self, sentence: str) -> Iterable[str]:
        return sentence

    def get_seq_labels(self, seq: Iterable[int] | Array) -> str:
        """The text of ids."""
        return "".join(map(self.id_to_label, seq))

    def _join(self, ids: list[int]) -> str:
        return self.get_seq_labels(ids).replace(WORD_START, " ")


class Utf8ByteTargets(Vocabulary):
    """The 256 bytes of UTF-8 text."""

    def __init__(self, seq_postfix: Sequence[int] | None = None, **opts: Any):
        fixed = {"labels": [chr(byte) for byte in range(256)], "seq_postfix": seq_postfix}
        super().__init__(**{"unknown_label": None, **opts, **fixed})

    def get_seq(self, sentence: str) -> list[int]:
        """The bytes of a text."""
        return [*sentence.encode(), *self.seq_postfix]

    def get_seq_labels(self, seq: Iterable[int] | Array) -> str:
        """The text of bytes. Those that are not UTF-8, as a model may well emit, become U+FFFD."""
        return bytes(map(int, seq)).decode(errors="replace")

    def _join(self, ids: list[int]) -> str:
        return self.get_seq_labels(ids)
