"""Dicts of texts."""

from seqloom_datasets import TextDictDataset

__all__ = ["TextDictDataset"]
