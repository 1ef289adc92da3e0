"""Vocabularies."""

from seqloom_datasets import CharacterTargets, Utf8ByteTargets, Vocabulary

__all__ = ["CharacterTargets", "Utf8ByteTargets", "Vocabulary"]
