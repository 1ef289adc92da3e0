"""Changing sequences with the user's functions."""

from seqloom_datasets import LaplaceOrdering, PostprocessingDataset, Sequential

__all__ = ["LaplaceOrdering", "PostprocessingDataset", "Sequential"]
