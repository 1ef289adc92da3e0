"""From labels to text, for hypotheses and references alike."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from seqloom.errors import ConfigError, DataError
from seqloom_datasets.arrays import Array
from seqloom_datasets.vocab import Vocabulary
from seqloom_datasets.vocab.base import as_vocab

Decoder: TypeAlias = Callable[[list[int]], str]
Vocab: TypeAlias = Vocabulary | Mapping[str, Any] | Sequence[str] | Decoder
"""A vocabulary, its options, its labels, or a function from ids to text."""


def as_decoder(vocab: Vocab) -> Decoder:
    if callable(vocab):
        return vocab
    if isinstance(vocab, list | tuple):
        return Vocabulary.create_vocab_from_labels(vocab).decode
    return as_vocab(vocab).decode  # type: ignore[arg-type]


def as_text(values: Array, decoder: Decoder | None, source: str) -> str:
    """One string, or a vector of labels. ``source`` names it in messages."""
    if values.dtype.kind in "OSU" and values.ndim <= 1:
        return " ".join(word.decode() if isinstance(word, bytes) else word for word in values.reshape(-1).tolist())
    if values.dtype.kind not in "iu" or values.ndim > 1:
        raise DataError(f"{source} holds {values.dtype} values of shape {values.shape}, and not labels or a string.")
    if decoder is None:
        raise ConfigError(f"{source} has no vocabulary. Pass a vocab to its sparse dim, or to the HypothesisWriter.")
    try:
        text = decoder(values.reshape(-1).tolist())
    except Exception as error:
        error.add_note(f"{source} was being turned into text.")
        raise
    if not isinstance(text, str):
        raise ConfigError(f"vocab must turn ids into a string, but for {source} it gave {text!r:.100}.")
    return text
