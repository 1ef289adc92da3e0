"""A run that RETURNN made, in fixtures/train_run: we get its numbers, and each can finish a run of the other.

Set RETURNN_PYTHON to an interpreter that has RETURNN itself, to include the test that runs it.
"""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from returnn.__main__ import main
from seqloom_engine.rates.file import read_rate_file
from seqloom_engine.storage.formats import read_weights

FIXTURES = Path(__file__).parents[1] / "fixtures"
THEIRS = FIXTURES / "train_run" / "out"


@pytest.fixture
def rnn(tmp_path, monkeypatch, device):
    """RETURNN's command line, in a copy of the fixture without its results."""
    shutil.copytree(FIXTURES / "hdf", tmp_path / "hdf")
    shutil.copytree(FIXTURES / "train_run", tmp_path / "run", ignore=shutil.ignore_patterns("out"))
    monkeypatch.chdir(tmp_path / "run")
    return lambda *arguments: main(["rnn.py", "train.config", "-u", device, *arguments])


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def assert_same_run(suffix=".pt"):
    ours, theirs = read_rate_file(Path("out/learning_rates")), read_rate_file(THEIRS / "learning_rates")
    assert ours.keys() == theirs.keys()
    for epoch, expected in theirs.items():
        assert ours[epoch].learning_rate == expected.learning_rate
        assert ours[epoch].scores == pytest.approx(expected.scores, abs=1e-5)
        assert ours[epoch].meta["global_train_step_end"] == expected.meta["global_train_step_end"]
    if suffix == ".pt":
        actual, expected = read_weights(Path("out/epoch.002.pt")), read_weights(THEIRS / "epoch.002.pt")
        assert list(actual.arrays) == list(expected.arrays) and actual.progress == expected.progress
        for name, array in expected.arrays.items():
            np.testing.assert_allclose(actual.arrays[name], array, atol=1e-5)


def test_the_same_scores_on_every_backend(rnn, training_backend):
    rnn("++backend", training_backend)
    assert_same_run(".pt" if training_backend == "torch" else ".safetensors")


def test_the_same_files(rnn, torch):
    rnn()
    assert {path.name for path in Path("out").iterdir()} == {path.name for path in THEIRS.iterdir()} - {
        "stdout_excerpt.txt"
    }
    ours, theirs = (torch.load(folder / "epoch.002.opt.pt") for folder in (Path("out"), THEIRS))
    torch.testing.assert_close(ours["optimizer"].pop("state"), theirs["optimizer"].pop("state"), rtol=1e-3, atol=1e-5)
    assert ours.keys() == theirs.keys()
    assert all(ours[key] == theirs[key] for key in ours.keys() - {"returnn_version", "optimizer_opts"})


def test_we_finish_a_run_of_returnn(rnn, torch, capsys):
    shutil.copytree(THEIRS, "out", ignore=shutil.ignore_patterns("epoch.002.*"))
    Path("out").chmod(0o755)
    rnn()
    assert "Epoch 1" not in capsys.readouterr().out
    assert_same_run()


@pytest.mark.skipif("RETURNN_PYTHON" not in os.environ, reason="RETURNN_PYTHON names no installation of RETURNN")
def test_returnn_finishes_a_run_of_ours(rnn, torch):
    rnn("-n", "1")
    command = [os.environ["RETURNN_PYTHON"], "-m", "returnn", "train.config"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "ep 2 train" in output and "ep 1 train" not in output
    assert_same_run()


def test_tasks(rnn, torch, capsys, monkeypatch):
    Path("more.py").write_text("def greet(): print('hello', config.int('answer', 0))")
    for task in ("nop", "nop_init_net_train", "optional-config:absent", "config:greet"):
        rnn("-x", task, "more.py", "++answer", "+-42")
    assert "hello -42" in capsys.readouterr().out and not list(Path("out").iterdir())

    rnn("-x", "initialize_model")
    assert read_weights(Path("out/epoch.000.pt")).arrays["out.weight"][0, 0] == pytest.approx(0.5 * np.sin(0.3))
    rnn("-x", "eval", "-L", str(THEIRS / "epoch.001"))
    assert "dev_loss_ce 0.5997" in capsys.readouterr().out

    rnn()
    for answer, remaining in (("n", 3), ("y", 1)):
        monkeypatch.setattr("builtins.input", lambda prompt, answer=answer: answer)
        rnn("-x", "cleanup_old_models", "++cleanup_old_models", "{'keep_last_n': 1, 'keep_best_n': 1}")
        assert len(list(Path("out").glob("epoch.???.pt"))) == remaining


def test_a_mistake_exits_with_its_message(rnn, capsys):
    with pytest.raises(SystemExit) as failure:
        rnn("-x", "trian")
    assert failure.value.code == 1 and "Did you mean 'train'" in capsys.readouterr().err
