"""The configs in examples/ learn their task. Always answering "no mark" is wrong for about 14% of the frames."""

import re
import sys
from pathlib import Path

import pytest

from seqloom_datasets import init_dataset
from seqloom_engine import Engine, load_config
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
    assert dev_error("12ax") < 0.04  # The initial weights, which differ by backend, make it 0.01 to 0.02 or so.
    assert run("forward", "12ax.py") == 0
    assert len(re.findall(r"^[123ABCXYZ]+\n[ ^]+$", capsys.readouterr().out, re.MULTILINE)) == 3


def test_the_frontend_model_learns_as_a_plain_torch_loop_does(run, training_backend):
    if training_backend != "torch":
        pytest.skip("the loop is written in torch")
    import torch
    from torch.nn import functional
    from torch.nn.utils.rnn import pad_sequence

    engine = Engine(config := load_config(EXAMPLES / "12ax.py", {"num_epochs": 1, "device": "cpu"}))
    engine.init_training()
    weights = {name: torch.tensor(array, requires_grad=True) for name, array in engine.trainer.get_weights().items()}
    engine.train()

    def loss(seqs):
        x = pad_sequence([torch.tensor(seq["data"]) for seq in seqs], batch_first=True).mT
        y = pad_sequence([torch.tensor(seq["classes"]).long() for seq in seqs], batch_first=True, padding_value=-100)
        for layer in ("first", "second"):
            x = functional.conv1d(x, weights[f"{layer}.filter"], weights[f"{layer}.bias"], padding="same")
            x = x.relu() * (y >= 0)[:, None]
        return functional.cross_entropy((x.mT @ weights["out.weight"] + weights["out.bias"]).mT, y)

    def read(spec):
        dataset = init_dataset(spec)
        dataset.init_seq_order(epoch=1)
        return [seq.features for seq in dataset.iter_seqs()]

    optimizer, seqs = torch.optim.Adam(weights.values(), lr=0.01), read(config.values["train"])
    for start in range(0, len(seqs), 10):
        optimizer.zero_grad()
        loss(seqs[start : start + 10]).backward()
        optimizer.step()
    expected = loss(read(config.values["dev"])).item()
    assert engine.history[1].scores["dev_loss_ce"] == pytest.approx(expected, rel=1e-3)


def test_the_torch_model(run, training_backend, capsys):
    if training_backend != "torch":
        pytest.skip("the model is a torch.nn.Module")
    assert run("check", "12ax_torch.py") == run("train", "12ax_torch.py") == 0
    assert dev_error("12ax_torch") < 0.01
    assert run("forward", "12ax_torch.py") == 0
    printed = re.findall(r"^([123ABCXYZ]+)\n([ ^]+)$", capsys.readouterr().out, re.MULTILINE)
    assert [len(symbols) - len(marks) for symbols, marks in printed] == [0, 0, 0]
    assert {symbol for pair in printed for symbol, mark in zip(*pair, strict=True) if mark == "^"} == {"X", "Y"}
