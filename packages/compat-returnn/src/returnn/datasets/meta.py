"""Datasets that are made of others."""

from seqloom_datasets import AnythingDataset, MetaDataset

__all__ = ["AnythingDataset", "MetaDataset"]
