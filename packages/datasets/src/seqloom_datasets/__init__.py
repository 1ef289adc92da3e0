"""Datasets, vocabularies and batching for seqloom. Nothing here needs a deep learning framework.

dataset = init_dataset({"class": "HDFDataset", "files": ["train.hdf"], "seq_ordering": "laplace:.1000"})
with EpochBatches(dataset, Batching(batch_size=20_000, max_seqs=200), epoch=1, num_workers=2) as batches:
    for batch in batches:
        print(batch.data["data"].shape, batch.lengths["data"], batch.tags, batch.complete_frac)
"""

from seqloom_datasets.batch import Batch, Cursor, collate
from seqloom_datasets.batching import Batching
from seqloom_datasets.cached import CachedDataset2
from seqloom_datasets.corpus import CorpusDataset
from seqloom_datasets.dataset import Dataset
from seqloom_datasets.file_cache import CachedFile
from seqloom_datasets.hdf import HDFDataset, HDFDatasetWriter, SimpleHDFWriter
from seqloom_datasets.keys import KeyInfo
from seqloom_datasets.loader import EpochBatches
from seqloom_datasets.seq import DatasetSeq
from seqloom_datasets.sources.generated import (
    AnythingDataset,
    DummyDataset,
    DummyGenericDataset,
    StaticDataset,
    Task12AXDataset,
)
from seqloom_datasets.sources.lm import LmDataset
from seqloom_datasets.spec import init_dataset
from seqloom_datasets.vocab import CharacterTargets, Utf8ByteTargets, Vocabulary
from seqloom_datasets.wrappers.meta import MetaDataset

__all__ = [
    "AnythingDataset",
    "Batch",
    "Batching",
    "CachedDataset2",
    "CachedFile",
    "CharacterTargets",
    "CorpusDataset",
    "Cursor",
    "Dataset",
    "DatasetSeq",
    "DummyDataset",
    "DummyGenericDataset",
    "EpochBatches",
    "HDFDataset",
    "HDFDatasetWriter",
    "KeyInfo",
    "LmDataset",
    "MetaDataset",
    "SimpleHDFWriter",
    "StaticDataset",
    "Task12AXDataset",
    "Utf8ByteTargets",
    "Vocabulary",
    "collate",
    "init_dataset",
]
