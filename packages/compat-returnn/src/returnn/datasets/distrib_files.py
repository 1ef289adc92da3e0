"""Corpora of many files."""

from seqloom_datasets import DistributeFilesDataset

__all__ = ["DistributeFilesDataset"]
