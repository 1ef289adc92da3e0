"""Vocabularies: text to class indices and back."""

from seqloom_datasets.vocab.base import UnknownLabelError, Vocabulary
from seqloom_datasets.vocab.characters import CharacterTargets, Utf8ByteTargets

__all__ = ["CharacterTargets", "UnknownLabelError", "Utf8ByteTargets", "Vocabulary"]
