"""Text corpora."""

from seqloom_datasets import LmDataset
from seqloom_datasets.vocab.cleaners import (
    basic_cleaners,
    collapse_whitespace,
    convert_to_ascii,
    lowercase,
    lowercase_keep_special,
    transliteration_cleaners,
)

__all__ = [
    "LmDataset",
    "basic_cleaners",
    "collapse_whitespace",
    "convert_to_ascii",
    "lowercase",
    "lowercase_keep_special",
    "transliteration_cleaners",
]
