"""RETURNN's import paths for datasets, and its PyTorch data pipes."""

import importlib
import multiprocessing

import numpy as np
import pytest
import torch

import seqloom_datasets
from returnn.config import Config, global_config_ctx
from returnn.datasets import init_dataset
from returnn.torch.data.pipeline import BatchingIterDataPipe, create_data_loader_from_batches
from returnn.torch.data.returnn_dataset_wrapper import (
    ReturnnDatasetIterDataPipe,
    ReturnnDatasetResetMpSharedEpochCallback,
)

NAMES = {
    "datasets.audio": "OggZipDataset",
    "datasets.basic": "Dataset DatasetSeq",
    "datasets.cached2": "CachedDataset2",
    "datasets.distrib_files": "DistributeFilesDataset",
    "datasets.generating": "DummyDataset DummyGenericDataset StaticDataset Task12AXDataset",
    "datasets.hdf": "HDFDataset HDFDatasetWriter SimpleHDFWriter",
    "datasets.huggingface": "HuggingFaceDataset",
    "datasets.lm": "LmDataset",
    "datasets.map": "FromListDataset MapDatasetBase MapDatasetWrapper",
    "datasets.meta": "AnythingDataset CombinedDataset ConcatSeqsDataset MetaDataset MultiEpochDataset VariableDataset",
    "datasets.multi_proc": "MultiProcDataset",
    "datasets.postprocessing": "LaplaceOrdering PostprocessingDataset Sequential",
    "datasets.text_dict": "TextDictDataset",
    "datasets.util.vocabulary": "BytePairEncoding HuggingFaceTokenizer SentencePieces Utf8ByteTargets Vocabulary",
    "util.file_cache": "CachedFile",
}


@pytest.mark.parametrize("module", NAMES)
def test_the_classes_are_the_native_ones(module):
    for name in NAMES[module].split():
        assert getattr(importlib.import_module(f"returnn.{module}"), name) is getattr(seqloom_datasets, name)


def test_a_spec_may_refer_to_the_global_config():
    config = Config({"specs": [{"class": "Task12AXDataset", "num_seqs": 4}], "dataset_random_seed_offset": 9})
    with global_config_ctx(config):
        dataset = init_dataset("config:specs[0]")
    assert (dataset.num_seqs, dataset.random_seed_offset) == (4, 9)


@pytest.fixture
def dataset():
    data = [{"data": np.full(length, index + 1, "uint16")} for index, length in enumerate([1, 3, 2])]
    return init_dataset({"class": "StaticDataset", "data": data})


def test_a_loader_gives_padded_tensors_and_counts_epochs(dataset):
    batches = BatchingIterDataPipe(ReturnnDatasetIterDataPipe(dataset), batch_size=6)
    loader = create_data_loader_from_batches(batches, {"num_workers": 0})
    for epoch in (1, 2):
        first, second = loader
        assert (first["data"].tolist(), first["data"].dtype) == ([[1, 0, 0], [2, 2, 2]], torch.int32)
        assert (first["data:seq_len"].tolist(), first["seq_idx"].tolist()) == ([1, 3], [0, 1])
        assert (second["seq_tag"].tolist(), second["complete_frac"], second["num_seqs"]) == (["seq-2"], 1, 3)
        assert first["epoch"] == epoch


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_workers_share_the_sequences_and_follow_the_epoch(dataset):
    epoch = multiprocessing.Value("i", 0)
    items = ReturnnDatasetIterDataPipe(dataset, reset_callback=ReturnnDatasetResetMpSharedEpochCallback(dataset, epoch))
    loader = create_data_loader_from_batches(BatchingIterDataPipe(items, None, max_seqs=1), {"num_workers": 2})
    for epoch.value in (4, 7):
        assert [(b["seq_tag"].item(), b["epoch"]) for b in loader] == [(f"seq-{i}", epoch.value) for i in range(3)]


def test_the_batching_pipe_limits_the_real_frames():
    items = [{"data": np.zeros(length)} for length in (5, 2, 3, 1, 12, 4, 6, 1)]
    batches = BatchingIterDataPipe(items, batch_size=None, packed_batch_size=10)
    assert [[len(item["data"]) for item in batch] for batch in batches] == [[5, 2, 3], [1], [12], [4, 6], [1]]
