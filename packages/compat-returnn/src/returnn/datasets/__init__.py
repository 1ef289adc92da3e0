"""Datasets, from seqloom_datasets."""

from returnn.datasets.basic import Dataset, init_dataset

__all__ = ["Dataset", "init_dataset"]
