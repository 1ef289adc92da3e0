"""Datasets, from seqloom_datasets."""

from returnn.datasets.basic import Dataset, DatasetSeq, init_dataset

__all__ = ["Dataset", "DatasetSeq", "init_dataset"]
