"""Datasets that are made of others."""

from seqloom_datasets import (
    AnythingDataset,
    CombinedDataset,
    ConcatDataset,
    ConcatSeqsDataset,
    MetaDataset,
    MultiEpochDataset,
    VariableDataset,
)
from seqloom_datasets.base.epoch_filter import EpochWiseFilter

__all__ = [
    "AnythingDataset",
    "CombinedDataset",
    "ConcatDataset",
    "ConcatSeqsDataset",
    "EpochWiseFilter",
    "MetaDataset",
    "MultiEpochDataset",
    "VariableDataset",
]
