"""What RETURNN reads from the same files, with the same specs and seeds."""

import contextlib
import json
import pickle

import pytest

from seqloom_datasets import Vocabulary, init_dataset
from seqloom_datasets.wrappers import postprocessing
from tests.datasets import scenarios
from tests.datasets.helpers import read
from tests.datasets.scenarios import FIXTURES

EXPECTED = json.loads(scenarios.RESULTS.read_text())


@pytest.fixture(scope="module")
def specs(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("scenarios")):
        scenarios.write_files()
        yield scenarios.scenarios(postprocessing)


def assert_same(rows, expected):
    assert [row[:2] for row in rows] == [row[:2] for row in expected]
    for (_, _, values), (_, _, wanted) in zip(rows, expected, strict=True):
        assert values == {
            k: v if isinstance(v, str) else [v[0], pytest.approx(v[1], abs=2e-3)] for k, v in wanted.items()
        }


@pytest.mark.parametrize("name", EXPECTED)
def test_four_epochs(specs, name):
    assert_same(scenarios.read_epochs(init_dataset(specs[name])), EXPECTED[name])


@pytest.mark.parametrize("name", EXPECTED)
def test_a_pickled_copy_read_by_workers_starts_at_any_epoch(specs, name):
    dataset = pickle.loads(pickle.dumps(init_dataset(specs[name])))
    dataset.init_seq_order(epoch=3)
    rows = [
        [3, seq.seq_tag, {key: scenarios.fingerprint(value) for key, value in seq.features.items()}]
        for seq in dataset.iter_seqs(num_workers=2)
    ]
    assert_same(rows, [row for row in EXPECTED[name] if row[0] == 3])


@pytest.mark.parametrize("name", EXPECTED)
def test_lengths_that_are_announced_are_true(specs, name):
    dataset = init_dataset(specs[name])
    dataset.init_seq_order(epoch=2)
    lengths, count = dataset._epoch_lengths(), dataset.num_seqs_if_known()
    seqs = list(dataset.iter_seqs())
    assert count in (None, len(seqs))
    for key in seqs[0].lengths if lengths else ():
        assert lengths[key].tolist() == [len(seq.features[key]) for seq in seqs]


def described(dataset):
    return {
        key: {
            "dtype": dataset.get_data_dtype(key),
            "dim": dataset.get_data_dim(key),
            "sparse": dataset.is_data_sparse(key),
        }
        for key in dataset.get_data_keys()
    }


@pytest.mark.parametrize(("name", "expected"), json.loads((FIXTURES / "hdf/expected.json").read_text()).items())
def test_hdf_files_that_returnn_wrote(name, expected):
    dataset = init_dataset(FIXTURES / "hdf" / name)
    assert {"keys": described(dataset), "seqs": read(dataset)} == expected


def test_every_ordering():
    for case in json.loads((FIXTURES / "hdf/frames_seq_orders.json").read_text()):
        expected = case.pop("epochs")
        dataset = init_dataset(FIXTURES / "hdf/frames.hdf", case)
        for epoch, order in expected.items():
            dataset.init_seq_order(epoch=int(epoch))
            assert list(dataset.get_current_seq_order()) == order, case


def test_text_files():
    folder = FIXTURES / "text"
    expected, vocab = json.loads((folder / "expected.json").read_text()), {"vocab_file": folder / "words.vocab"}
    assert Vocabulary(**vocab).labels == expected["words.vocab"]["labels"]
    nbest = init_dataset({"class": "TextDictDataset", "filename": folder / "nbest.txt", "vocab": vocab})
    assert {"keys": described(nbest), "seqs": read(nbest)} == expected["nbest.txt"]
    corpus = init_dataset({"class": "LmDataset", "corpus_file": folder / "corpus.txt", "orth_vocab": vocab})
    assert {"keys": described(corpus), "seqs": read(corpus)} == expected["corpus.txt"]
