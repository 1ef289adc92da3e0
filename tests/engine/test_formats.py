"""Files that were written once, in samples/, must open in every later release."""

import json
import shutil
from pathlib import Path

import pytest

from seqloom.errors import CheckpointError
from seqloom.training import Checkpoint, Progress, checkpoint, read_safetensors, write_safetensors
from seqloom_engine.results.transcripts import read_transcripts, write_transcripts
from tests.engine.toy import assert_close, flat

SAMPLES = Path(__file__).parent / "samples"


def test_safetensors_version_1():
    content = read_safetensors(SAMPLES / "weights_v1.safetensors")
    assert flat(content.arrays).tolist() == [1, 2, 3, 0.5] and content.progress == Progress(7, 70, 0.25)


def test_transcripts_version_1(tmp_path):
    texts = {"talk one/3": "the cat sat", "seq-10": "", "seq-2": "zwölf Boxkämpfer"}
    assert read_transcripts(sample := SAMPLES / "transcripts_v1.tsv") == texts
    write_transcripts({tmp_path / "again.tsv": list(texts.items())})
    assert (tmp_path / "again.tsv").read_bytes() == sample.read_bytes()


def test_a_run_that_stopped_with_a_snapshot_of_version_1(toy, capsys):
    """The sample is the toy model with three batches per update, stopped at global step 6."""
    if not (sample := SAMPLES / f"stopped_v1_{toy.backend}").exists():
        pytest.skip(f"the files of {toy.backend} are that plugin's to keep")
    shutil.copytree(sample, toy.folder, dirs_exist_ok=True)
    engine = toy.train(accum_grad_multiple_step=3)
    assert "Epoch 2 goes on after its first 2 batches" in capsys.readouterr().out
    theta, loss = toy.by_hand(accumulate=3)
    assert_close(toy.saved(2), theta)
    assert_close(engine.history[2].scores["train_loss_sq"], loss)


def test_later_versions_are_refused_and_left_alone(toy, monkeypatch):
    manifest = toy.folder / "net.resume" / "state.json"
    manifest.parent.mkdir()
    manifest.write_text(json.dumps({"version": 2}))
    with pytest.raises(CheckpointError, match="needs a newer seqloom"):
        toy.train()
    assert manifest.exists()

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT_VERSION", 2)
        write_safetensors(toy.folder / "a.safetensors", Checkpoint({}))
    with pytest.raises(CheckpointError, match="needs a newer seqloom"):
        read_safetensors(toy.folder / "a.safetensors")
