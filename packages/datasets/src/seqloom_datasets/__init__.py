"""Datasets, vocabularies and batching for seqloom. Nothing here needs a deep learning framework.

::

    dataset = init_dataset({"class": "HDFDataset", "files": ["train.hdf"], "seq_ordering": "laplace:.1000"})
    with EpochBatches(dataset, Batching(batch_size=20_000, max_seqs=200), epoch=1, num_workers=2) as batches:
        for batch in batches:
            print(batch.data["data"].shape, batch.lengths["data"], batch.tags, batch.complete_frac)
"""

from seqloom_datasets.audio import ExtractAudioFeatures, ManifestDataset, OggZipDataset
from seqloom_datasets.base.cached import CachedDataset2
from seqloom_datasets.base.corpus import CorpusDataset
from seqloom_datasets.base.dataset import Dataset
from seqloom_datasets.base.numbers_dict import NumbersDict
from seqloom_datasets.base.seq import DatasetSeq
from seqloom_datasets.batches.batch import Batch, Cursor, collate
from seqloom_datasets.batches.batching import Batching
from seqloom_datasets.batches.loader import EpochBatches
from seqloom_datasets.file_cache import CachedFile
from seqloom_datasets.hdf import HDFDataset, HDFDatasetWriter, SimpleHDFWriter
from seqloom_datasets.sources.generated import (
    AnythingDataset,
    DummyDataset,
    DummyGenericDataset,
    Task12AXDataset,
)
from seqloom_datasets.sources.huggingface import HuggingFaceDataset
from seqloom_datasets.sources.lm import LmDataset
from seqloom_datasets.sources.map_style import FromListDataset, MapDatasetBase, MapDatasetWrapper, StaticDataset
from seqloom_datasets.sources.text_dict import TextDictDataset
from seqloom_datasets.spec import init_dataset
from seqloom_datasets.vocab import (
    BytePairEncoding,
    CharacterTargets,
    HuggingFaceTokenizer,
    SamplingBytePairEncoding,
    SentencePieces,
    UnknownLabelError,
    Utf8ByteTargets,
    Vocabulary,
)
from seqloom_datasets.workers import WorkerError
from seqloom_datasets.wrappers.by_epoch import MultiEpochDataset, VariableDataset
from seqloom_datasets.wrappers.combined import CombinedDataset, ConcatDataset
from seqloom_datasets.wrappers.concat_seqs import ConcatSeqsDataset
from seqloom_datasets.wrappers.distribute_files import DistributeFilesDataset
from seqloom_datasets.wrappers.meta import MetaDataset
from seqloom_datasets.wrappers.multi_proc import MultiProcDataset
from seqloom_datasets.wrappers.postprocessing import LaplaceOrdering, PostprocessingDataset, Sequential

__all__ = [
    "AnythingDataset",
    "Batch",
    "Batching",
    "BytePairEncoding",
    "CachedDataset2",
    "CachedFile",
    "CharacterTargets",
    "CombinedDataset",
    "ConcatDataset",
    "ConcatSeqsDataset",
    "CorpusDataset",
    "Cursor",
    "Dataset",
    "DatasetSeq",
    "DistributeFilesDataset",
    "DummyDataset",
    "DummyGenericDataset",
    "EpochBatches",
    "ExtractAudioFeatures",
    "FromListDataset",
    "HDFDataset",
    "HDFDatasetWriter",
    "HuggingFaceDataset",
    "HuggingFaceTokenizer",
    "LaplaceOrdering",
    "LmDataset",
    "ManifestDataset",
    "MapDatasetBase",
    "MapDatasetWrapper",
    "MetaDataset",
    "MultiEpochDataset",
    "MultiProcDataset",
    "NumbersDict",
    "OggZipDataset",
    "PostprocessingDataset",
    "SamplingBytePairEncoding",
    "SentencePieces",
    "Sequential",
    "SimpleHDFWriter",
    "StaticDataset",
    "Task12AXDataset",
    "TextDictDataset",
    "UnknownLabelError",
    "Utf8ByteTargets",
    "VariableDataset",
    "Vocabulary",
    "WorkerError",
    "collate",
    "init_dataset",
]
