"""``seqloom data``."""

import re
from pathlib import Path

import pytest

from seqloom_engine.cli import main
from tests.datasets.helpers import read, write
from tests.datasets.scenarios import FIXTURES

CONFIG = """
train = {"class": "LmDataset", "corpus_file": "text.txt", "orth_vocab": {"labels": ["UNK", "aa", "[b]", "\\x1b"]}}
eval_datasets = {"other": {"class": "Task12AXDataset", "num_seqs": 7}}
max_seqs = 2
max_seq_length = 5
"""


@pytest.fixture
def data(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "text.txt", "aa\naa [b] \x1b aa\naa\naa aa aa aa\naa aa aa aa aa aa\n")
    write(tmp_path / "config.py", CONFIG)

    def run(*arguments, status=0):
        assert main(["data", *map(str, arguments)]) == status
        return "".join(capsys.readouterr())

    return run


def test_info_counts_and_measures_the_padding_of_an_ordering(data):
    text = data("info", "config.py")
    assert "5 sequences, 1 of them dropped\n2 batches" in text
    assert "data: int8[time], 4 classes\n  16 frames, 37.5% padding" in text
    assert re.findall(r"(\d) - \d #+ +(\d)", text) == [("1", "2"), ("4", "2"), ("6", "1")]
    assert " 0.0% padding" in data("info", "config.py", "--ordering", "sorted", "--workers", 2)
    assert "4 batches" in data("info", "config.py", "++max_seqs", 1)
    assert "7 sequences" in data("info", "config.py", "--dataset", "other")


def test_info_takes_files_and_specs(data):
    text = data("info", FIXTURES / "hdf/dense.hdf")
    assert "data: float32[time, 4]\n  9 frames, 40.0% padding" in text
    assert "3 batches with batch_size=5" in data("info", FIXTURES / "hdf/dense.hdf", "++batch_size", 5)
    assert "4 sequences" in data("info", "{'class': 'Task12AXDataset', 'num_seqs': 4}")
    assert "4 sequences" in data("info", "Task12AXDataset:num_seqs=4")


def test_show_prints_labels_as_inert_text(data):
    assert data("show", "config.py", "-n", 2).splitlines()[4:] == [
        "1: line-1",
        "  data: int8[4]",
        "    [1 2 3 1]",
        "    'aa [b] \\x1b aa'",
    ]


def test_dump_writes_an_epoch_and_overwrites_only_on_request(data):
    source = FIXTURES / "hdf/multi_key.hdf"
    assert data("dump", source, "-o", "out.hdf") == "Wrote 3 sequences to out.hdf.\n"
    assert "--force" in data("dump", "config.py", "-o", "out.hdf", status=1)
    assert read("out.hdf") == read(source)
    data("dump", "config.py", "-o", "out.hdf", "--force")
    assert "'aa [b] \\x1b aa'" in data("show", "out.hdf")


def test_mistakes_are_told_without_a_traceback(data):
    assert "Did you mean 'other'" in data("info", "config.py", "--dataset", "othr", status=1)
    text = data("show", "absent.hdf", status=1)
    assert "absent.hdf does not exist" in text
    assert "Traceback" not in text


def test_a_config_sets_buckets_for_training_only(data):
    write(Path("buckets.py"), CONFIG + "dev, max_seqs, batch_buckets = train, None, [(1, 2), (4, 1)]\n")
    text = data("info", "buckets.py")
    assert "1 of them dropped\n3 batches with max_seq_length=5, buckets=[(1, 2), (4, 1)]" in text
    assert " 0.0% padding" in text
    assert "1 batches" in data("info", "buckets.py", "--dataset", "dev")
    assert "'dat'" in data("info", "buckets.py", "++batch_bucket_key", "dat", status=1)
