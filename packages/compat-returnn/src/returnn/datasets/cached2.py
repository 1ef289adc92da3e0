"""The base of users' datasets."""

from seqloom_datasets import CachedDataset2

__all__ = ["CachedDataset2"]
