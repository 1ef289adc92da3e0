"""The engine's pages of the manual."""

import sys
from pathlib import Path

import numpy as np
import pytest

import seqloom as sl
from seqloom.training import Checkpoint, write_safetensors
from seqloom_datasets import HDFDataset
from seqloom_engine import Engine, load_config, read_rate_file
from tests.manual import ROOT, examples


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_the_page_of_options_is_what_the_schema_generates(seqloom):
    page = (ROOT / "docs/options.md").read_text("utf8")
    assert page == seqloom("options", "--markdown"), "Run: seqloom options --markdown > docs/options.md"


def test_the_config_of_the_training_guide_learns_and_forwards(training_backend, device):
    *config, program = examples("docs/training.md")
    Path("run.py").write_text("\n".join([*config, f"backend, device = {training_backend!r}, {device!r}"]))
    exec(program, names := {})
    history = read_rate_file("out/epoch.learning_rates")
    assert names["scores"]["dev_loss_ce"] == pytest.approx(history[3].scores["dev_loss_ce"])
    assert names["scores"]["dev_loss_ce"] < 0.6 * np.log(2)  # Guessing gives log 2.
    (written := HDFDataset(["probs.hdf"])).init_seq_order(epoch=1)
    probs = [seq.features["data"] for seq in written.iter_seqs()]
    assert len(probs) == 20
    np.testing.assert_allclose(np.concatenate(probs).sum(axis=1), 1, rtol=1e-5)


def test_the_export_runs_in_onnxruntime(training_backend):
    if training_backend != "torch":
        pytest.skip("ONNX comes from torch")
    pytest.importorskip("onnxruntime")
    Engine(load_config(ROOT / "examples/12ax.py", {"allow_random_model_init": True})).export("12ax.onnx")
    exec(examples("docs/export.md")[0], names := {})
    assert names["marks"].shape == (2, 30) and names["lengths"].tolist() == [30, 12]


def test_weights_load_without_the_engine():
    model, arrays = (
        sl.Linear(sl.Dim(1), sl.Dim(1)),
        {"weight": np.full((1, 1), 2, "float32"), "bias": np.ones(1, "float32")},
    )
    write_safetensors(Path("weights.safetensors"), Checkpoint(arrays))
    exec(examples("docs/export.md")[1], {"model": model})
    assert model(3 * sl.ones([model.in_dim])).raw_tensor.tolist() == [7]


def test_the_writer_of_the_scoring_page():
    exec(examples("docs/scoring.md")[0], names := {"vocab": ["the", "cat"]})
    writer = names["forward_callback"]
    labels = sl.convert_to_tensor(np.array([0, 1], "int32"), dims=[sl.Dim(2)], sparse_dim=sl.Dim(2))
    writer.init(model=None)
    writer.process_seq(seq_tag="a", outputs=sl.TensorDict({"output": labels}))
    writer.finish()
    assert Path("hyps.tsv").read_text() == "a\tthe cat\n"


@pytest.fixture
def one_label():
    """One sequence of three frames, whose target is the class 0. The class 1 is the blank."""
    batch, classes = sl.Dim(1), sl.Dim(2)
    frames, labels = (sl.Dim(sl.convert_to_tensor(np.array([n], "int32"), dims=[batch])) for n in (3, 1))
    targets = sl.zeros([batch, labels], dtype="int32", sparse_dim=classes)
    return {"sl": sl, "batch": batch, "frames": frames, "labels": labels, "targets": targets, "blank": 1}


def test_the_transducer_loss_of_the_scoring_page(one_label):
    class Uniform:
        def predict(self, started, steps):
            return sl.cast(started, "float32") * 0

        def join(self, encoded, predicted):
            return sl.combine_bc(encoded, "+", predicted) + sl.zeros([classes], feature_dim=classes)

    classes, encoded = one_label["targets"].sparse_dim, sl.zeros([one_label["batch"], one_label["frames"]])
    exec(examples("docs/scoring.md")[1], names := {**one_label, "model": Uniform(), "encoded": encoded})
    # The label comes in one of three frames, and each such path has four steps of probability 1/2.
    np.testing.assert_allclose(names["loss"].raw_tensor, [-np.log(3 / 16)], rtol=1e-6)


def test_the_alignment_of_the_scoring_page(one_label):
    dims = [one_label["batch"], one_label["frames"], classes := one_label["targets"].sparse_dim]
    logits = sl.convert_to_tensor(np.array([[[0, 5], [5, 0], [0, 5]]], "float32"), dims=dims, feature_dim=classes)
    exec(examples("docs/scoring.md")[2], names := {**one_label, "logits": logits})
    np.testing.assert_allclose([names["start"].raw_tensor, names["end"].raw_tensor], [[[0.04]], [[0.08]]], rtol=1e-6)
