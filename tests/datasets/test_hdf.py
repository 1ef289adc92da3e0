import gc
import os
import pickle
import shutil

import h5py
import numpy as np
import pytest

from seqloom.errors import ArgumentError, DataError
from seqloom_datasets import Batching, EpochBatches, HDFDataset, HDFDatasetWriter, SimpleHDFWriter, init_dataset
from seqloom_datasets.hdf import builder, file
from tests.datasets.helpers import Stream, column, numbered, read, write
from tests.datasets.scenarios import FIXTURES, random_seqs, write_hdf

TAGS = ["a", "grüße/1", "c", "d", "e"]


def contents(path):
    """All that h5py sees in a file."""
    found = {}

    def visit(name, item):
        found[name] = {key: np.asarray(value).tolist() for key, value in item.attrs.items()}
        if isinstance(item, h5py.Dataset):
            found[name] = item[...].tolist(), item.dtype.kind in "OS" or item.dtype

    with h5py.File(path) as stored:
        visit("/", stored)
        stored.visititems(visit)
    return found


@pytest.mark.parametrize(
    ("frame", "storage"),
    [
        ((5,), {}),
        ((5,), {"chunks": (4, 5)}),
        ((5,), {"chunks": (3, 2)}),
        ((5,), {"chunks": (100, 8), "maxshape": (None, None)}),
        ((5,), {"compression": "gzip", "shuffle": True}),
        ((5,), {"dtype": ">f4"}),
        ((3, 4), {"chunks": (2, 2, 4)}),
        ((3, 4), {"chunks": (2, 3, 3)}),
    ],
)
def test_every_kind_of_storage_reads_alike(tmp_path, frame, storage):
    seqs = random_seqs(TAGS, frame=frame)
    seqs["c"] = seqs["c"][0][:0], seqs["c"][1]
    dataset = init_dataset(write_hdf(tmp_path / "data.hdf", seqs, **storage))
    assert read(dataset, num_workers=2) == [
        {"tag": t, "data": x.tolist(), "classes": y.tolist()} for t, (x, y) in seqs.items()
    ]
    array = dataset.get_data(1, "data")
    assert array.dtype == np.float32
    array += 1  # It is the caller's own.
    assert dataset.get_data_by_seq_tag("grüße/1", "data").tolist() == seqs["grüße/1"][0].tolist()
    assert dataset.get_seq_length(2).dict == {"data": 0, "classes": len(seqs["c"][1])}


def test_chunks_that_were_never_written_are_zero(tmp_path):
    path = write_hdf(tmp_path / "data.hdf", {"a": (np.ones((4, 1)), np.ones(1, "i4"))})
    with h5py.File(path, "r+") as stored:
        del stored["inputs"]
        stored.create_dataset("inputs", (4, 1), "f4", chunks=(2, 1))[:2] = 5
    assert column(path) == [[[5], [5], [0], [0]]]


def test_more_files_than_may_be_open(tmp_path, monkeypatch):
    monkeypatch.setattr(file, "MAX_OPEN_FILES", 2)
    monkeypatch.setattr(file, "_open_files", type(file._open_files)())
    seqs = random_seqs(TAGS)
    paths = [write_hdf(tmp_path / f"{number}.hdf", {tag: seqs[tag]}) for number, tag in enumerate(TAGS)]
    dataset = init_dataset({"class": "HDFDataset", "files": paths, "repeat_epoch": 2})
    assert column(dataset, "classes") == [classes.tolist() for _, classes in seqs.values()] * 2
    os.utime(paths[0], (0, 0))
    with pytest.raises(DataError, match=r"0\.hdf has changed"):
        read(dataset)


@pytest.mark.parametrize("is_native", [False, True])
def test_a_subclass_is_never_bypassed(is_native):
    class Doubled(HDFDataset):
        def get_data(self, seq_idx, key):
            return super().get_data(seq_idx, key).repeat(2)

    class DoubledNatively(HDFDataset):
        def read_corpus_seq(self, index):
            return {"data": super().read_corpus_seq(index)["data"].repeat(2)}

    dataset = init_dataset({"class": DoubledNatively if is_native else Doubled, "files": [FIXTURES / "hdf/sparse.hdf"]})
    assert [batch.lengths["data"].tolist() for batch in EpochBatches(dataset, Batching(batch_size=12))] == [
        [6, 2],
        [10],
    ]


def test_damaged_files_are_named(tmp_path):
    good = write_hdf(tmp_path / "good.hdf", random_seqs(TAGS))
    cut = write(tmp_path / "cut.hdf", (tmp_path / "good.hdf").read_bytes()[:-20])
    short = shutil.copy(good, tmp_path / "short.hdf")
    with h5py.File(short, "r+") as stored:
        stored["seqLengths"][3, 1] = 1000
    h5py.File(tmp_path / "other.hdf", "w").close()
    SimpleHDFWriter(tmp_path / "empty.hdf", 3).close()
    for files, message in [
        ([cut], r"cut\.hdf cannot be read.*truncated"),
        ([short], r"short\.hdf is truncated at sequence 'd': 'classes'"),
        ([write(tmp_path / "text.hdf", "text")], r"text\.hdf cannot be read"),
        ([tmp_path / "other.hdf"], r"other\.hdf is not in RETURNN's HDF format"),
        ([tmp_path / "absent.hdf"], r"absent\.hdf does not exist"),
        ([tmp_path / "empty.hdf"], r"empty\.hdf\) is empty"),
        ([good, FIXTURES / "hdf/dense.hdf"], r"dense\.hdf holds .* does not match .*good\.hdf"),
    ]:
        with pytest.raises(DataError, match=message):
            init_dataset({"class": "HDFDataset", "files": files})
    assert column(f"{tmp_path / 'empty.hdf'},{good}", "tag") == TAGS
    with pytest.raises(DataError, match=r"no key 'clases'.*Did you mean 'classes'"):
        init_dataset(good).get_data(0, "clases")


def ramp(index, length, width=4):
    return (100 * index + 10 * np.arange(length)[:, None] + np.arange(width)).astype("f4")


def cycle(index, length):
    return (index + np.arange(length, dtype="i4")) % 5


def test_the_writers_write_what_returnn_writes(tmp_path):
    types = {"classes": (5, 1, "int32"), "aux": (2, 2, "float32"), "score": (1, 1, "float32")}
    with (
        SimpleHDFWriter(tmp_path / "dense.hdf", 4) as dense,
        SimpleHDFWriter(tmp_path / "sparse.hdf", 5, ndim=1, labels=list("abcde")) as sparse,
        SimpleHDFWriter(tmp_path / "multi_key.hdf", 4, extra_type=types) as multi,
        SimpleHDFWriter(tmp_path / "dynamic_2d.hdf", None, ndim=2) as dynamic,
    ):
        tags = [f"corpus/rec/{i}" for i in range(3)]
        dense.insert_batch(np.stack([ramp(i, 5) for i in range(3)]), [3, 1, 5], tags)
        sparse.insert_batch(np.stack([cycle(i, 5) for i in range(3)]), {0: np.array([3, 1, 5])}, np.array(tags, "S"))
        dynamic.insert_batch(np.stack([ramp(i, 4, 3) for i in range(3)]), {0: [2, 4, 3], 1: [3, 1, 2]}, tags)
        for i, length in enumerate([3, 1, 5]):
            extra = {"classes": [cycle(i, i + 2)], "aux": [-ramp(i, 2, 2)], "score": [i + 0.5]}
            multi.insert_batch(ramp(i, length)[None], [length], [tags[i]], extra)
    with HDFDatasetWriter(tmp_path / "dumped.hdf") as dumped:
        data = [{"data": ramp(i, n), "classes": cycle(i, i + 2), "raw": np.array("x")} for i, n in enumerate([3, 1, 5])]
        dumped.dump_from_dataset(init_dataset({"class": "StaticDataset", "data": data, "output_dim": 5}))
    assert len(list(tmp_path.iterdir())) == 5
    for path in tmp_path.iterdir():
        assert contents(path) == contents(FIXTURES / "hdf" / path.name), path.name


def test_writing_in_many_pieces_and_extending(tmp_path, monkeypatch):
    monkeypatch.setattr(builder, "_BUFFER_BYTES", 300)
    path, seqs = tmp_path / "out.hdf", random_seqs(TAGS)
    for tags in (TAGS[:3], TAGS[3:]):
        with SimpleHDFWriter(path, 3, extend_existing_file=path.exists()) as writer:
            for tag in tags:
                writer.insert_batch(seqs[tag][0][None], [len(seqs[tag][0])], [tag], {"word": [tag * 2]})
    assert read(path) == [{"tag": tag, "data": x.tolist(), "word": [tag * 2]} for tag, (x, _) in seqs.items()]
    with pytest.raises(FileExistsError, match="extend_existing_file"):
        SimpleHDFWriter(path, 3)


def test_dumping_a_range(tmp_path):
    with HDFDatasetWriter(tmp_path / "out.hdf") as writer:
        writer.dump_from_dataset(init_dataset(numbered([1, 2, 1, 1])), start_seq=1, end_seq=2)
    assert read(tmp_path / "out.hdf") == [{"tag": "seq-1", "data": [1, 1]}, {"tag": "seq-2", "data": [2]}]
    assert contents(tmp_path / "out.hdf")["seqLengths"][0] == [[2], [1]]  # RETURNN refuses a spare column here.


def test_an_interrupted_writer_leaves_nothing_and_loses_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), SimpleHDFWriter(tmp_path / "out.hdf", 4) as writer:
        writer.insert_batch(ramp(0, 2)[None], [2], ["a"])
        assert not (tmp_path / "out.hdf").exists()
        raise KeyboardInterrupt
    SimpleHDFWriter(tmp_path / "dropped.hdf", 4).insert_batch(ramp(0, 2)[None], [2], ["a"])
    gc.collect()
    assert list(tmp_path.iterdir()) == []

    writer = HDFDatasetWriter(write(tmp_path / "old.hdf", "old"))
    with pytest.raises(DataError, match="'seq-1' has frames of shape"):
        writer.dump_from_dataset(
            init_dataset({"class": "StaticDataset", "data": [{"x": ramp(0, 1, n)} for n in (2, 3)]})
        )
    writer.close()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_refused_batch_changes_nothing(tmp_path):
    with SimpleHDFWriter(tmp_path / "out.hdf", 5, ndim=1) as writer:
        writer.insert_batch(np.array([[1, 2]]), [2], ["a"])
        for arguments, error, message in [
            ((np.ones((1, 2, 5)), [2], ["b"]), ArgumentError, "needs 2 axes"),
            ((np.ones((1, 2)), [3], ["b"]), ArgumentError, "do not fit"),
            ((np.ones((1, 2)), [2], ["b", "c"]), ArgumentError, "2 tags"),
            ((np.array([[1.0], [1.5]]), [1, 1], ["b", "c"]), DataError, "'c' has float64 values"),
            ((np.ones((1, 2)), [2], ["b"], {"new": [1]}), DataError, "'b' has the keys"),
        ]:
            with pytest.raises(error, match=message):
                writer.insert_batch(*arguments)
    assert read(tmp_path / "out.hdf") == [{"tag": "a", "data": [1, 2]}]


class Renamed(HDFDataset):
    def __init__(self, stem, **kwargs):
        super().__init__([FIXTURES / f"hdf/{stem}.hdf"], **kwargs)


def test_a_subclass_is_pickled_with_its_own_arguments():
    assert read(pickle.loads(pickle.dumps(Renamed("dense")))) == read(FIXTURES / "hdf/dense.hdf")


def test_a_refused_file_leaves_the_dataset_as_it_was(tmp_path):
    first, last = (write_hdf(tmp_path / f"{tags}.hdf", random_seqs(tags)) for tags in ("ab", "cd"))
    dataset = HDFDataset([first])
    with pytest.raises(DataError, match="does not match"):
        dataset.add_file(FIXTURES / "hdf/sparse.hdf")
    dataset.add_file(last)
    assert (dataset.files, read(dataset)) == ([first, last], read(first) + read(last))


def test_an_empty_list_does_not_turn_labels_into_floats(tmp_path):
    with HDFDatasetWriter(tmp_path / "out.hdf") as writer:
        seqs = [{"data": []}, {"data": np.array([3, 4], "int32")}, {"data": []}]
        writer.dump_from_dataset(init_dataset({"class": Stream, "seqs": seqs}), use_progress_bar=False)
    dataset = init_dataset(tmp_path / "out.hdf")
    assert (dataset.get_data_dtype("data"), column(dataset)) == ("int32", [[], [3, 4], []])


def test_two_writers_of_one_file_both_keep_their_sequences(tmp_path):
    first, second = (SimpleHDFWriter(tmp_path / "out.hdf", dim=None) for _ in range(2))
    first.insert_batch(np.ones((1, 2)), [2], ["first"])
    first.close()
    with pytest.raises(FileExistsError, match=r"out\.hdf has appeared") as caught, second:
        second.insert_batch(np.ones((1, 2)), [2], ["second"])
    (spare,) = set(tmp_path.iterdir()) - {tmp_path / "out.hdf"}
    assert str(spare) in str(caught.value)
    assert (column(tmp_path / "out.hdf", "tag"), column(spare, "tag")) == (["first"], ["second"])


@pytest.mark.parametrize(
    ("tag", "extra"),
    [
        ("a\0", {"x": ["b"]}),
        ("\udc80", {"x": ["b"]}),
        ("a", {"x": ["b\0c"]}),
        ("a", {"x": [b"\xff"]}),
        ("a", {"x": [None]}),
    ],
    ids=range(5),
)
def test_text_that_cannot_be_stored_costs_no_other_sequence(tmp_path, tag, extra):
    with SimpleHDFWriter(tmp_path / "a.hdf", None) as writer:
        with pytest.raises(DataError, match="cannot store the key 'x/y'"):
            writer.insert_batch([[1]], [1], ["a"], {"x/y": [0]})
        writer.insert_batch([[1]], [1], ["first"], {"x": ["é"]})
        with pytest.raises(DataError, match="can store only numbers, and UTF-8 text"):
            writer.insert_batch([[2]], [1], [tag], extra)
    assert read(tmp_path / "a.hdf") == [{"tag": "first", "data": [1], "x": ["é"]}]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"seqTags": [1, 2]}, "needs text as 'seqTags'"),
        ({"labels": [1, 2]}, "needs text as 'labels'"),
        ({"inputs": 1}, "needs frames as 'inputs'"),
        ({"targets/data/a/b": [1]}, "needs frames as 'targets/data/a'"),
        ({"inputs": None}, "neither 'inputs' nor 'targets/data'"),
        ({"seqLengths": [1.5, 1]}, "does not give the lengths"),
    ],
)
def test_a_file_of_another_layout_is_named(tmp_path, arrays, message):
    def written(**changes):
        with h5py.File(tmp_path / "a.hdf", "w") as stored:
            layout = {"inputs": [5, 6, 7], "seqLengths": [1.0, 2.0], "seqTags": [b"a", b"b"]} | changes
            stored.update({name: value for name, value in layout.items() if value is not None})
        return tmp_path / "a.hdf"

    assert column(written()) == [[5], [6, 7]]
    with pytest.raises(DataError, match=f"a.hdf.*{message}"):
        read(written(**arrays))


@pytest.mark.parametrize("mark", [b"SNOD", b"HEAP", b"TREE", b"GCOL"])
def test_damage_to_the_structures_of_hdf5_is_named(tmp_path, mark):
    whole = (FIXTURES / "hdf/multi_key.hdf").read_bytes()
    with pytest.raises(DataError, match=r"a\.hdf"):
        read(write(tmp_path / "a.hdf", whole.replace(mark, b"????")))


def test_a_file_that_is_added_later_is_filtered_too():
    dataset = init_dataset({"class": "HDFDataset", "files": [FIXTURES / "hdf/dense.hdf"], "unique_seq_tags": True})
    tags = column(dataset, "tag")
    dataset.add_file(FIXTURES / "hdf/dense.hdf")
    assert (column(dataset, "tag"), dataset.get_total_num_seqs()) == (tags, 2 * len(tags))
