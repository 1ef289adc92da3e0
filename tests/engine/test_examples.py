"""The configs in examples/ learn their task. Always answering "no mark" is wrong for about 14% of the frames."""

import re
import sys
from pathlib import Path

import pytest

from seqloom_engine.cli import main
from seqloom_engine.rates.file import read_rate_file

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, training_backend, device):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", sys.dont_write_bytecode)
    return lambda command, name: main(
        [command, str(EXAMPLES / name), "++backend", training_backend, "++device", device]
    )


def dev_error(name):
    return read_rate_file(Path("out", name, "epoch.learning_rates"))[3].scores["dev_loss_error"]


def test_the_frontend_model(run, capsys):
    assert run("check", "12ax.py") == run("train", "12ax.py") == 0
    assert dev_error("12ax") < 0.04
    assert run("forward", "12ax.py") == 0
    assert len(re.findall(r"^[123ABCXYZ]+\n[ ^]+$", capsys.readouterr().out, re.MULTILINE)) == 3


def test_the_torch_model(run, training_backend):
    if training_backend != "torch":
        pytest.skip("the model is a torch.nn.Module")
    assert run("check", "12ax_torch.py") == run("train", "12ax_torch.py") == 0
    assert dev_error("12ax_torch") < 0.04
