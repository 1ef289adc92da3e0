"""Specs, the protocol for users' classes, and the datasets that need no files."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from seqloom import Dim, batch_dim
from seqloom.errors import ArgumentError, ConfigError, DataError, SeqloomError
from seqloom.plugins import get_plugins, hookimpl
from seqloom_datasets import Batching, CorpusDataset, Dataset, EpochBatches, MapDatasetBase, StaticDataset, init_dataset
from seqloom_datasets.file_cache import FileCache
from seqloom_datasets.spec_strings import parse_spec
from tests.datasets.helpers import Stream, column, numbered, read, write
from tests.datasets.scenarios import FIXTURES


def test_importing_loads_no_heavy_library():
    heavy = {"torch", "tensorflow", "h5py", "soundfile", "rich", "filelock", "datasets", "returnn", "seqloom_engine"}
    script = f"import sys, seqloom_datasets; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_forms_of_a_spec():
    expected = read({"class": "Task12AXDataset", "num_seqs": 3, "seq_ordering": "reverse"})
    assert read("Task12AXDataset:num_seqs=3, seq_ordering=reverse") == expected
    assert read(lambda: "{'class': 'Task12AXDataset', 'num_seqs': 3, 'seq_ordering': 'reverse'}") == expected
    assert read(init_dataset("Task12AXDataset:num_seqs=9", {"num_seqs": 3}, {"seq_ordering": "reverse"})) == expected
    assert len(read(f"{FIXTURES}/hdf/dense.hdf,{FIXTURES}/hdf/dense.hdf")) == 6


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Own:", {"class": "Own"}),
        (
            " Own: a = [1, 2], b=laplace:.5,c='é', d=None,",
            {"class": "Own", "a": [1, 2], "b": "laplace:.5", "c": "é", "d": None},
        ),
        ("Own:a=x,y,b=open('x')", {"class": "Own", "a": "x,y", "b": "open('x')"}),
        ('{"class": "Own", "a": true}', {"class": "Own", "a": True}),
        ("é.CSV, b.jsonl.gz", {"class": "ManifestDataset", "path": ["é.CSV", "b.jsonl.gz"]}),
        ("C:\\a.hdf", {"class": "HDFDataset", "files": ["C:\\a.hdf"]}),
    ],
)
def test_a_spec_as_a_string(text, expected):
    assert parse_spec(text) == expected


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"class": "HdfDataset"}, "Did you mean 'HDFDataset'"),
        ({"files": []}, "is described by a dict"),
        ({"class": "LmDataset"}, "LmDataset needs the option 'corpus_file'"),
        (numbered([1], partion_epoch=2), "StaticDataset has no option 'partion_epoch'. Did you mean 'partition_epoch'"),
        (numbered([1], partition_epoch=2, repeat_epoch=2), "only one may be above 1"),
        (numbered([1], partition_epoch=2.0), r"partition_epoch of StaticDataset must be an int from 1 up, not 2\.0"),
        (numbered([1], repeat_epoch=-2), "repeat_epoch of StaticDataset must be an int from 1 up, not -2"),
        (numbered([1], fixed_random_seed=-1), "fixed_random_seed .* from 0 to 4294967295, not -1"),
        (numbered([1], fixed_random_seed=2**32), "fixed_random_seed .* not 4294967296"),
        (numbered([1], random_seed_offset="1"), "random_seed_offset .* not '1'"),
        ({"class": "Task12AXDataset", "num_seqs": float("inf")}, "num_seqs .* not inf"),
        ({"class": "StaticDataset", "data": {"data": [1]}}, "must be a list with a dict for each sequence"),
        ({"class": "AnythingDataset", "data_keys": {"data": 3}}, "data_keys must describe each key as extern_data"),
        ({"class": "LmDataset", "corpus_file": "a", "phone_info": {"lexicon_file": "b"}}, r"\(phone_info\)"),
        (numbered([1], seq_ordering="laplce:3"), "Did you mean 'laplace'"),
        (numbered([1], seq_ordering="laplace:.x"), "is malformed"),
        ("Task12AXDataset:num_seqs=3,seq_ordering=laplace", "does not know its lengths"),
        ("Task12AXDataset:3", "needs key=value, not '3'"),
        ("Task12AXDataset:num_seqs=3,num_seqs=4", "gives num_seqs twice"),
        ("Task12AXDataset:num_seqs=[3", "num_seqs, line 1: .*truncated"),
        ("Task12AXDataset:num_seqs=3,unique_seq_tags=no", "must be True or False, not 'no'"),
        ("HDFDataset:files=3", "'HDFDataset:files=3' has a value of the wrong form"),
        ("{'class': 'Task12AXDataset', 'num_seqs': len('a')}", "parsed, not run"),
        ("{'class': 3}", "must be a name or a subclass"),
        ("a.hdf,,b.hdf", "has an empty path"),
        pytest.param("a" * 1_000_001, "up to 1,000,000 characters", id="long"),
    ],
)
def test_mistakes_in_a_spec_are_named(spec, message):
    with pytest.raises(ConfigError, match=message):
        read(spec)


def test_a_plugin_adds_a_class():
    class Plugin:
        @hookimpl
        def seqloom_dataset_classes(self):
            return [type("FromPlugin", (StaticDataset,), {})]

    get_plugins().manager.register(Plugin(), "test")
    try:
        assert column(numbered([2]) | {"class": "FromPlugin"}) == [[0, 0]]
    finally:
        get_plugins().manager.unregister(name="test")


def test_an_ordering_per_epoch_and_explicit_orders():
    dataset = init_dataset(numbered([1] * 3, seq_ordering=lambda epoch: "reverse" if epoch > 1 else "default"))
    assert (column(dataset), column(dataset, epoch=2)) == ([[0], [1], [2]], [[2], [1], [0]])
    dataset.init_seq_order(epoch=1, seq_list=["seq-2", "seq-2", "seq-0"])
    assert [dataset.get_corpus_seq_idx(position) for position in range(dataset.num_seqs)] == [2, 2, 0]
    with pytest.raises(DataError, match="no sequence with the tag 'seq-3'"):
        dataset.init_seq_order(epoch=1, seq_list=["seq-3"])
    with pytest.raises(ArgumentError, match="outside"):
        dataset.init_seq_order(epoch=1, seq_order=[-1])


def test_a_dataset_that_only_goes_forward():
    dataset = init_dataset({"class": Stream, "seqs": [{"data": np.full(n, n, "i2")} for n in (1, 2, 3)]})
    dataset.init_seq_order(epoch=1)
    assert (dataset.get_data_dtype("data"), dataset.get_data_dim("data"), dataset.get_data_shape("data")) == (
        "int16",
        100,
        [],
    )
    dataset.load_seqs(1, 3)
    assert (dataset.get_tag(2), dataset.get_data(1, "data").tolist(), dataset.get_seq_length(2).dict) == (
        "seq-2",
        [2, 2],
        {"data": 3},
    )
    assert dataset.get_complete_frac(1, allow_only_lr_suitable=True) is None
    with pytest.raises(ArgumentError, match="moved past sequence 0"):
        dataset.get_data(0, "data")
    assert not dataset.is_less_than_num_seqs(3)
    assert dataset.num_seqs == 3


class AudioDataset(CorpusDataset):
    """A user's corpus, which has the name of one of our internal classes."""

    def __init__(self, tags=("two", "one"), keys=None, lengths=None, **kwargs):
        super().__init__(**kwargs)
        self.declare_tags(tags)
        self.declare_keys({"data": {"dim": 2, "sparse": True}} if keys is None else keys)
        self.lengths = lengths

    def read_corpus_seq(self, index):
        return {"data": np.full(2 - index, index, "int32")}

    def corpus_lengths(self):
        return self.lengths


def test_a_corpus_of_ones_own():
    spec = {"class": "AudioDataset", "lengths": {"data": [2, 1]}, "seq_ordering": "sorted"}
    assert read(spec, num_workers=2) == [{"tag": "one", "data": [1]}, {"tag": "two", "data": [0, 0]}]
    assert EpochBatches(init_dataset(spec), Batching(batch_size=3)).num_batches == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tags": []}, "is empty. Does its constructor call declare_tags"),
        ({"tags": range(2)}, "declare_tags takes strings, but AudioDataset gave it 0"),
        ({"keys": {}}, "must call declare_keys"),
        ({"lengths": {"data": [2]}}, r"corpus_lengths of AudioDataset must give 2 lengths, .* \(1,\)"),
        ({"lengths": {"frames": [2, 1]}}, r"has the keys \['frames'\], but needs .* \['data'\]"),
    ],
)
def test_mistakes_in_a_corpus_of_ones_own_are_named(options, message):
    with pytest.raises(SeqloomError, match=message):
        EpochBatches(init_dataset({"class": AudioDataset, **options}), Batching())


@pytest.mark.parametrize("items", [[(1, 2)], [{"data": [1]}, (1, 2)]])
def test_a_sequence_must_be_a_dict(items):
    for spec in ({"class": "MapDatasetWrapper", "map_dataset": items}, {"class": "StaticDataset", "data": items}):
        with pytest.raises(DataError, match=r"must be a dict of arrays by key, .* not \(1, 2\)"):
            list(EpochBatches(init_dataset(spec), Batching()))


def test_the_highest_seed_offset_wraps_around():
    spec = numbered([1] * 9, seq_ordering="random", random_seed_offset=2**32 - 1)
    assert column(spec) == np.random.RandomState(0).permutation(9)[:, None].tolist()


def test_a_dataset_written_against_the_bare_protocol():
    class Squares(Dataset):
        num_seqs = 3

        def get_data_keys(self):
            return ["data"]

        def get_data(self, seq_idx, key):
            return np.array([seq_idx**2])

    assert column({"class": Squares}) == [[0], [1], [4]]


def test_map_style():
    class Words(MapDatasetBase):
        def __len__(self):
            return 3

        def __getitem__(self, seq_idx):
            return {"data": [seq_idx]}

        def get_seq_tag(self, seq_idx):
            return "abc"[seq_idx]

        def get_seq_len(self, seq_idx):
            return [2, 3, 1][seq_idx]

    words = Words({"data": {"dim": 3, "sparse": True}})
    dataset = init_dataset({"class": "MapDatasetWrapper", "map_dataset": words, "seq_ordering": "sorted"})
    assert (column(dataset, "tag"), dataset.num_outputs) == (["c", "a", "b"], {"data": (3, 1)})
    words.get_seq_order = lambda epoch: [epoch]
    assert column(dataset, epoch=2) == [[2]]


def test_random_values_fit_their_template():
    time = Dim(None)
    template = {
        "data": {"dims": [batch_dim, time, Dim(3)]},
        "classes": {"dims": [batch_dim, time], "sparse_dim": Dim(4), "dtype": "int64"},
        "older": {"dim": 2, "sparse": True},
    }
    rows = read(
        {"class": "DummyGenericDataset", "data_template": template, "num_seqs": 30, "seq_lens": {time: (2, 4), None: 7}}
    )
    assert {(np.shape(row["data"]), len(row["classes"]), len(row["older"])) for row in rows} == {
        ((n, 3), n, 7) for n in (2, 3, 4)
    }
    assert {label for row in rows for label in row["classes"]} == {0, 1, 2, 3}


def test_hugging_face(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setenv("SEQLOOM_CACHE_DIR", str(tmp_path / "cache"))
    table = datasets.Dataset.from_dict({"id": [7, 8], "x": [[0.5, 1.5], [2.5]], "words": ["b a", "b"], "n": [1, 2]})
    table.save_to_disk(tmp_path / "table")
    data_format = {
        "x": {"dims": [Dim(None)], "dtype": "float32"},
        "text": {"dims": [Dim(None)], "dtype": "int32", "vocab": {"labels": ["a", "b"], "unknown_label": None}},
    }
    spec = {"class": "HuggingFaceDataset", "data_format": data_format, "rename_columns": {"words": "text"}}
    expected = [{"tag": "7", "x": [0.5, 1.5], "text": [1, 0]}, {"tag": "8", "x": [2.5], "text": [1]}]
    for source in (table, lambda: tmp_path / "table", list((tmp_path / "table").glob("*.arrow"))):
        assert read(spec | {"dataset_opts": source, "use_file_cache": True}, num_workers=2) == expected
    spec |= {"dataset_opts": table, "seq_ordering": "sorted"}
    assert read(spec | {"sorting_seq_len_column_data": "x"}) == expected[::-1]
    assert read(spec | {"sorting_seq_len_column": "n"}) == expected
    with pytest.raises(ConfigError, match=r"no column 'uid'.*Did you mean 'id'"):
        read(spec | {"seq_tag_column": "uid"})
    with pytest.raises(ConfigError, match=r"needs one split, of \['train'\]"):
        read(spec | {"dataset_opts": datasets.DatasetDict(train=table)})


def test_the_file_cache_follows_the_original_and_makes_room(tmp_path):
    cache = FileCache(cache_directory=tmp_path / "cache", cleanup_disk_usage_wanted_free_ratio=0)
    source = write(tmp_path / "a.txt", "old")
    copy = Path(cache.get_file(source))
    assert (copy.name, copy.read_text(), copy.is_relative_to(tmp_path / "cache")) == ("a.txt", "old", True)
    assert Path(cache.get_file(write(tmp_path / "a.txt", "newer"))).read_text() == "newer"
    cache = FileCache(cache_directory=tmp_path / "cache", cleanup_disk_usage_wanted_free_ratio=1)
    other = write(tmp_path / "b.txt", "b")
    for is_old in (False, True):
        os.utime(copy, (0, 0) if is_old else None)
        with pytest.warns(UserWarning, match="no room"):
            assert cache.get_file(other) == other
        assert copy.exists() != is_old


@pytest.mark.parametrize("source", ["hdf", "static"])
def test_lengths_can_be_calculated_with(source):
    dataset = init_dataset(FIXTURES / "hdf/multi_key.hdf")
    seqs = list(dataset.iter_seqs())
    dataset = dataset if source == "hdf" else init_dataset(StaticDataset([seq.features for seq in seqs]))
    first, second = ({key: len(value) for key, value in seq.features.items()} for seq in seqs[:2])
    lengths = dataset.get_seq_length(0)
    assert (lengths.dict, seqs[0].num_frames.dict, lengths.max_value()) == (first, first, max(first.values()))
    assert (1 + lengths + dataset.get_seq_length(1) * 2).dict == {k: 1 + n + second[k] * 2 for k, n in first.items()}
