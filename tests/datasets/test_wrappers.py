import os
import pickle

import numpy as np
import pytest

from seqloom import Dim, Tensor, TensorDict
from seqloom.errors import ConfigError, DataError
from seqloom_datasets import (
    Batching,
    CachedDataset2,
    CachedFile,
    DatasetSeq,
    EpochBatches,
    LaplaceOrdering,
    init_dataset,
)
from seqloom_datasets.wrappers.distribute_files import cut_evenly
from tests.datasets.helpers import Stream, column, numbered, read, write
from tests.datasets.scenarios import random_seqs, write_hdf


class Ordered(CachedDataset2):
    """A user's dataset that orders its sequences itself. Each holds its number, and the process that read it."""

    def __init__(self, size, **kwargs):
        super().__init__(**kwargs)
        self.size, self.num_outputs = size, {"data": (100, 1), "pid": (1, 1)}

    def init_seq_order(self, epoch=None, seq_list=None, seq_order=None):
        super().init_seq_order(epoch=epoch, seq_list=seq_list, seq_order=seq_order)
        if seq_list is not None:
            seq_order = [int(tag[4:]) for tag in seq_list]
        self.order = self.get_seq_order_for_epoch(epoch, self.size, lambda i: -i) if seq_order is None else seq_order
        self._num_seqs = len(self.order)
        return True

    def get_current_seq_order(self):
        return self.order

    def get_all_tags(self):
        return [f"seq-{index}" for index in range(self.size)]

    def _collect_single_seq(self, seq_idx):
        index = self.order[seq_idx]
        return DatasetSeq(seq_idx, np.array([index]), targets={"pid": np.array([os.getpid()])}, seq_tag=f"seq-{index}")


def meta(first, second, **options):
    data_map = {"data": ("first", "data"), "other": ("second", "data")}
    datasets = {"first": first, "second": second, "unused": {"class": "Absent"}}
    return {"class": "MetaDataset", "datasets": datasets, "data_map": data_map, **options}


def firsts(spec, key="data", **options):
    return [values[0] for values in column(spec, key, **options)]


def test_a_users_dataset_controls_or_follows_a_meta_dataset():
    ordered = {"class": "Ordered", "size": 3, "seq_ordering": "sorted"}
    assert firsts(meta(ordered, numbered([1] * 3, 10), seq_order_control_dataset="first"), "other") == [12, 11, 10]
    assert firsts(meta(numbered([2, 3, 1]), ordered, seq_ordering="sorted"), "other") == [2, 0, 1]
    with pytest.raises(DataError, match="gave 'seq-0' where MetaDataset asked for 'seq-1'"):
        read(meta(numbered([1, 1]), {"class": Stream, "seqs": [{"data": [0]}] * 2}, seq_ordering="reverse"))


def test_sorting_a_meta_dataset_sorts_its_control():
    dataset = init_dataset(meta(numbered([2, 3, 1]), numbered([1] * 3, 10), seq_order_control_dataset="first"))
    assert dataset.supports_seq_order_sorting()
    dataset.set_seq_ordering("sorted_reverse")
    assert firsts(dataset, "other") == [11, 10, 12]
    assert dataset.get_corpus_seq(2).features["other"].tolist() == [12]


def test_a_tag_that_one_part_lacks(tmp_path):
    first = write_hdf(tmp_path / "first.hdf", random_seqs("abc"))
    second = write_hdf(tmp_path / "second.hdf", random_seqs("ca"))
    with pytest.raises(DataError, match=r"second\.hdf\) has no sequence with the tag 'b'"):
        read(meta(first, second))
    assert column(meta(first, second, seq_list_filter_file=write(tmp_path / "keep", "a\r\nc")), "tag") == ["a", "c"]
    lists = write(tmp_path / "lists.pkl", pickle.dumps({"first": ["b"], "second": ["c"]}))
    assert column(meta(first, second, seq_list_file=lists), "other") == column(second)[:1]
    anything = {"class": "AnythingDataset", "data_keys": {"data": {"shape": (None, 2), "dtype": "float32"}}}
    assert column(meta(first, anything), "other") == [[[0, 0]]] * 3


@pytest.mark.parametrize("ordering", ["random", "default"])
def test_multi_proc_shares_out_a_users_dataset(ordering):
    inner = {"class": Ordered, "size": 7, "seq_ordering": ordering}
    spec = {"class": "MultiProcDataset", "dataset": inner, "num_workers": 3, "buffer_size": 2}
    assert firsts(spec) == firsts(inner)
    assert len(set(firsts(spec, "pid")) - {os.getpid()}) == 3
    assert firsts(spec | {"dataset": {"class": Stream, "seqs": [{"data": [4]}, {"data": [5]}]}}) == [4, 5]


@pytest.mark.parametrize(
    ("sizes", "bounds"),
    [([13, 4, 9, 2, 16], [0, 1, 3, 5]), ([15, 15, 15, 4, 17, 4], [0, 1, 2, 3, 6]), ([1, 1, 99], [0, 1, 2, 3])],
)
def test_files_are_grouped_as_in_returnn(sizes, bounds):
    assert cut_evenly(sizes, len(bounds) - 1) == bounds


def test_no_group_of_files_is_empty():
    rng = np.random.RandomState(0)
    for _ in range(2000):
        sizes = (rng.randint(4, size=rng.randint(1, 9)) ** 4).tolist()
        count = rng.randint(1, len(sizes) + 1)
        bounds = cut_evenly(sizes, count)
        assert len(bounds) == count + 1, (sizes, count)
        assert min(np.diff(bounds)) > 0, (sizes, count)


def test_ranks_and_epochs_share_out_cached_files(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQLOOM_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("WORLD_SIZE", "2")
    files = [write_hdf(tmp_path / f"{name}.hdf", random_seqs(name)) for name in "abcdef"]
    spec = {
        "class": "DistributeFilesDataset",
        "files": write(tmp_path / "files.txt", "\r\n".join(files)),
        "get_sub_epoch_dataset": lambda files: {"class": "HDFDataset", "files": list(map(CachedFile, files))},
        "partition_epoch": 2,
        "seq_ordering": "random",
        "distrib_shard_files": True,
    }
    tags = []
    for rank in range(2):
        monkeypatch.setenv("RANK", str(rank))
        dataset = init_dataset(spec, {"random_seed_offset": rank})
        for epoch in (1, 2):
            tags += next(EpochBatches(dataset, Batching(), epoch=epoch, rank=rank, world_size=2)).tags
        assert dataset.dataset.files[0].startswith(str(tmp_path / "cache"))
    assert sorted(tags) == list("abcdef")
    with pytest.raises(ConfigError, match="6 files, too few"):
        init_dataset(spec, {"partition_epoch": 4})


def postprocessed(dataset=None, **options):
    return {"class": "PostprocessingDataset", "dataset": dataset or numbered([2, 3, 1]), **options}


def test_map_seq_is_seeded_by_epoch_and_corpus_index():
    def add_noise(item, *, rng):
        assert item["data"].sparse_dim.dimension == 100
        item["data"].raw_tensor = item["data"].raw_tensor[:1] + np.int32(rng.randint(10**6))
        return item

    first = firsts(postprocessed(map_seq=add_noise))
    assert firsts(postprocessed(map_seq=add_noise, seq_ordering="reverse", num_workers=2)) == first[::-1]
    assert firsts(postprocessed(map_seq=add_noise), epoch=2) != first
    twice = firsts(postprocessed(postprocessed(map_seq=add_noise), map_seq=add_noise))
    assert twice[0] != 2 * first[0]


def test_map_outputs_declare_and_check_the_keys():
    time, feature = Dim(None), Dim(2)

    def embed(item, **_):
        array = np.ones((len(item["data"].raw_tensor), 2), "f4")
        return TensorDict({"x": Tensor("x", [Dim(None), feature], "float32", raw_tensor=array)})

    dataset = init_dataset(
        postprocessed(map_seq=embed, map_outputs={"x": {"dims": [time, feature], "dtype": "float32"}})
    )
    assert (dataset.get_data_keys(), dataset.get_data_dim("x"), dataset.is_data_sparse("x")) == (["x"], 2, False)
    assert read(dataset)[2] == {"tag": "seq-2", "x": [[1, 1]]}
    for options, error, message in [
        ({"map_seq": embed}, DataError, "gave no 'data' for 'seq-0'"),
        ({"map_seq": embed, "map_outputs": {"x": {"dims": [time], "dtype": "int32"}}}, DataError, "float32 of rank 2"),
        ({"map_seq": lambda item: None}, DataError, "must give a TensorDict"),
        ({"map_seq": lambda item: 1 / 0}, ZeroDivisionError, "for sequence 'seq-0'"),
        ({"map_seq_stream": lambda items: (1 / 0 for _ in items)}, ZeroDivisionError, "sequence 'seq-0'"),
        ({}, ConfigError, "exactly one"),
    ]:
        with pytest.raises(error, match=message):
            read(postprocessed(**options))


@pytest.mark.parametrize("num_workers", [0, 2])
def test_a_sorted_stream_keeps_its_progress_in_order(num_workers):
    dataset = init_dataset(postprocessed(numbered([3, 1, 2, 4]), map_seq_stream=LaplaceOrdering(2)))
    batches = list(EpochBatches(dataset, Batching(max_seqs=1), num_workers=num_workers))
    assert [(b.tags[0], b.complete_frac) for b in batches] == [
        ("seq-1", 0.25),
        ("seq-0", 0.5),
        ("seq-3", 0.75),
        ("seq-2", 1),
    ]


def combined(a, b, **options):
    data_map = {("a", "data"): "data", ("b", "data"): "data"}
    return {"class": "CombinedDataset", "datasets": {"a": a, "b": b}, "data_map": data_map, **options}


def test_sampling_sizes_go_round_each_dataset():
    spec = combined(numbered([1] * 3), numbered([1] * 2, 10), sampling_sizes={"a": 2, "b": 1})
    assert [firsts(spec, epoch=epoch) for epoch in (1, 2, 3)] == [[0, 1, 10], [2, 0, 11], [1, 2, 10]]


def test_combining_datasets_without_random_access():
    assert firsts(combined({"class": Ordered, "size": 3}, numbered([1], 10), seq_ordering="reverse")) == [10, 2, 1, 0]
    halves = postprocessed(numbered([1] * 2, 10), map_seq_stream=lambda items: items)
    assert firsts(combined(numbered([1] * 4), halves)) == [0, 1, 2, 3, 10, 11]
    assert firsts(combined(numbered([1] * 4), halves, seq_ordering="interleave")) == [0, 1, 10, 2, 3, 11]
    with pytest.raises(ConfigError, match="does not know its number of sequences"):
        read(combined(numbered([1]), halves, seq_ordering="random"))


def test_joining_sequences(tmp_path):
    data = [{"data": np.array([n]), "classes": np.array([n, n, 0])} for n in (1, 2)]
    spec = {
        "class": "ConcatSeqsDataset",
        "dataset": {"class": "StaticDataset", "data": data},
        "seq_list_file": write(tmp_path / "list", "seq-1+seq-0\n"),
        "seq_len_file": write(tmp_path / "lens", "{'seq-0': 1, 'seq-1': 1}"),
        "seq_tag_delim": "+",
        "pad_narrow_data_to_multiple_of_target_len": {"data": ("classes", 2)},
    }
    joined = {"tag": "seq-1+seq-0", "data": [2, 2, 2, 2, 1], "classes": [2, 2, 1, 1, 0]}
    assert read(spec | {"remove_in_between_postfix": {"classes": 0}}) == [joined]
    with pytest.raises(DataError, match="'classes' of 'seq-1' does not end in 5"):
        read(spec | {"remove_in_between_postfix": {"classes": 5}})


def twice(items):
    for item in items:
        yield from (item, item)


REARRANGED = [
    ({"class": "MultiEpochDataset", "dataset": numbered([1] * 2), "multi_epoch": 2}, [0, 1, 0, 1]),
    (postprocessed(numbered([1] * 3), map_seq_stream=twice), [0, 0, 1, 1, 2, 2]),
    (postprocessed(numbered([4, 3, 2, 1]), map_seq_stream=LaplaceOrdering(4)), [3, 2, 1, 0]),
]


@pytest.mark.parametrize(("inner", "expected"), REARRANGED)
def test_wrapping_a_dataset_whose_positions_are_not_those_of_its_corpus(inner, expected):
    assert firsts(postprocessed(inner, map_seq=lambda item: item)) == expected
    assert firsts({"class": "MultiProcDataset", "dataset": inner, "num_workers": 2, "buffer_size": 1}) == expected


def test_multi_proc_around_distributed_files(tmp_path):
    inner = {
        "class": "DistributeFilesDataset",
        "files": [write(tmp_path / "file", "x")],
        "get_sub_epoch_dataset": lambda files: {"class": Ordered, "size": 3},
    }
    assert firsts({"class": "MultiProcDataset", "dataset": inner, "num_workers": 2, "buffer_size": 1}) == [0, 1, 2]


def test_parts_that_do_not_fit_together_are_refused():
    narrow, wide = ({"class": "DummyDataset", "input_dim": dim, "output_dim": 2, "num_seqs": 1} for dim in (3, 4))
    for spec in (combined(narrow, wide), {"class": "ConcatDataset", "datasets": [narrow, wide]}):
        with pytest.raises(DataError, match=r"'data' has frames of shape \(4,\) in .* but \(3,\)"):
            init_dataset(spec)
    with pytest.raises(ConfigError, match="no dataset 'bb'"):
        init_dataset(combined(narrow, narrow, sampling_sizes={"a": 1, "bb": 1}))


def test_options_that_cannot_work_are_named(tmp_path):
    path = write(tmp_path / "tags", "seq-0")
    spec = {"class": "DistributeFilesDataset", "files": [path], "get_sub_epoch_dataset": lambda _: numbered([1, 1])}
    with pytest.warns(UserWarning, match=r"seq_list_filter_file .* get_sub_epoch_dataset"):
        init_dataset(spec, {"seq_list_filter_file": path})
    with pytest.raises(ConfigError, match=r"must map 'data' to \(dataset name, its key\), not to 'first'"):
        init_dataset(meta(numbered([1]), numbered([1]), data_map={"data": "first"}))


@pytest.mark.parametrize("option", [{"partition_epoch": 2}, {"seq_ordering": "random"}, {"unique_seq_tags": True}])
def test_a_wrapper_cannot_order_a_dataset_that_exists_already(option):
    spec = {"class": "MultiEpochDataset", "dataset": init_dataset(numbered([1, 1])), "multi_epoch": 2}
    assert column(spec | {"seq_ordering": "sorted"}) == [[0], [1], [0], [1]]
    with pytest.warns(UserWarning, match=f"{min(option)} has no effect .* on the StaticDataset inside"):
        init_dataset(spec | option)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (combined(numbered([1]), numbered([1]), data_map={"x": ("a", "data")}), r"must map \(dataset name, its key\)"),
        (combined(numbered([1]), numbered([1]), sampling_sizes={"a": 0.5}), "sampling_sizes .* not 0.5"),
        (meta(numbered([1]), numbered([1]), datasets=[numbered([1])]), "must be a dict of specs by name"),
        (meta({"class": "ConcatDataset", "datasets": [numbered([1])]}, numbered([1])), "cannot list its tags"),
        ({"class": "MultiEpochDataset", "dataset": numbered([1]), "multi_epoch": 2.0}, "multi_epoch .* not 2.0"),
        (postprocessed(map_seq="name"), "must be a function, not 'name'"),
    ],
    ids=range(6),
)
def test_options_of_the_wrong_form_are_named(spec, message):
    with pytest.raises(ConfigError, match=message):
        init_dataset(spec)
