"""Data that does not fit its declaration is refused, with the name of the sequence."""

import numpy as np
import pytest

import seqloom as sl
from seqloom.errors import ConfigError, DataError
from seqloom_engine import Engine
from tests.engine.toy import Collect, Toy, static


@pytest.fixture
def toy(tmp_path):
    toy = Toy(tmp_path, "numpy", "cpu")
    for seq in toy.seqs:
        seq["labels"] = np.zeros(len(seq["x"]), "int32")
    return toy


def forward(toy, labels=None, **options):
    def forward_step(extern_data):
        sl.get_run_ctx().mark_as_output(extern_data["labels"], "labels", dims=extern_data["labels"].dims)

    config = toy.config(get_model=sl.Module, forward_step=forward_step, sort_dataset=False, **options)
    config["extern_data"]["labels"] = labels or {"dims": [sl.batch_dim, toy.time], "sparse_dim": sl.Dim(4, name="tags")}
    Engine(config).forward(callback=(callback := Collect()))
    return callback.outputs


@pytest.mark.parametrize("label", [4, -1])
def test_a_label_out_of_range(toy, label):
    toy.seqs[3]["labels"][2] = label
    with pytest.raises(DataError, match=f"'seq-3'.*'labels' has the value {label} at index 2.*0 to 3.*'tags'"):
        forward(toy)
    assert forward(toy, check_data=False)["seq-3"]["labels"].raw_tensor[2] == label


def test_float_labels(toy):
    for seq in toy.seqs:
        seq["labels"] = seq["labels"].astype("float32")
    with pytest.raises(DataError, match=r"'seq-0'.*'labels' holds float32 values"):
        forward(toy)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_features_that_are_not_finite(toy, value):
    toy.seqs[5]["x"][4, 1] = value
    with pytest.raises(DataError, match=f"'seq-5'.*'x' has the value {value} at index 4, 1, which is not finite"):
        forward(toy)


def test_unequal_lengths_on_a_shared_dim(toy):
    toy.seqs[3]["labels"] = toy.seqs[3]["labels"][:2]
    with pytest.raises(DataError, match=r"'seq-3'.*'labels' has length 2 and 'x' has 3.*'time'"):
        forward(toy)


def test_a_missing_key(toy):
    for seq in toy.seqs:
        seq["label"] = seq.pop("labels")
    with pytest.raises(DataError, match=r"declares 'labels', but sequence 'seq-0'.*Did you mean 'label'"):
        forward(toy)


def test_a_wrong_shape(toy):
    with pytest.raises(DataError, match=r"'seq-0'.*'labels' has shape \(4,\)"):
        forward(toy, {"dims": [sl.batch_dim], "dtype": "int32"})
    with pytest.raises(DataError, match=r"'seq-1'.*'labels' has 2 entries"):
        forward(toy, {"dims": [sl.batch_dim, sl.Dim(4)], "dtype": "int32"})


def test_frames_of_one_value_need_no_dim_for_it(toy):
    for seq in toy.seqs:
        seq["labels"] = np.arange(len(seq["x"]), dtype="float32")[:, None]
    assert forward(toy, {"dims": [sl.batch_dim, toy.time]})["seq-3"]["labels"].raw_tensor.tolist() == [0, 1, 2]


def test_nothing_left_after_filtering(toy):
    with pytest.raises(DataError, match="min_seq_length=100"):
        forward(toy, min_seq_length=100, allow_skipping_seqs_in_forward=True)


def test_a_faulty_declaration(toy):
    with pytest.raises(ConfigError, match=r"extern_data\['labels'\].*first must be batch_dim"):
        forward(toy, {"dims": [toy.time, sl.batch_dim]})
    with pytest.raises(ConfigError, match=r"extern_data\['labels'\].*'sparse_dims'"):
        forward(toy, {"dims": [sl.batch_dim, toy.time], "sparse_dims": sl.Dim(4)})


@pytest.mark.parametrize(("stored", "given"), [("uint16", "int32"), ("uint32", "int64"), ("int8", "int8")])
def test_the_dtype_follows_the_data(toy, stored, given):
    seqs = [seq | {"labels": seq["labels"].astype(stored)} for seq in toy.seqs]
    outputs = forward(toy, {"dim": 300, "sparse": True}, forward_data=static(seqs))
    assert outputs["seq-0"]["labels"].dtype == given
