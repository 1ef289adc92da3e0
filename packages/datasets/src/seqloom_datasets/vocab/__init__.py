"""Vocabularies: text to class indices and back."""

from seqloom_datasets.vocab.base import UnknownLabelError, Vocabulary
from seqloom_datasets.vocab.bpe import BytePairEncoding, SamplingBytePairEncoding
from seqloom_datasets.vocab.characters import CharacterTargets, Utf8ByteTargets
from seqloom_datasets.vocab.tokenizers import HuggingFaceTokenizer, SentencePieces

__all__ = [
    "BytePairEncoding",
    "CharacterTargets",
    "HuggingFaceTokenizer",
    "SamplingBytePairEncoding",
    "SentencePieces",
    "UnknownLabelError",
    "Utf8ByteTargets",
    "Vocabulary",
]
