"""Datasets that can be indexed."""

from seqloom_datasets import FromListDataset, MapDatasetBase, MapDatasetWrapper

__all__ = ["FromListDataset", "MapDatasetBase", "MapDatasetWrapper"]
