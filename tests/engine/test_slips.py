"""A new user's slips, each of which has to be named and not passed over."""

import io
import re
import sys
from pathlib import Path

import pytest

from seqloom_engine.reporting.bar import Bar

CONFIG = """
import numpy as np
import seqloom as sl
from seqloom_engine import HypothesisWriter

size, time = globals().get("size", 2), sl.Dim(None)
label = sl.Dim(size)
extern_data = {"data": {"dims": [sl.batch_dim, time], "sparse_dim": label}}
train = forward_data = {"class": "StaticDataset", "data": [{"data": np.array([0, 1], "int32")}] * 2}
model, max_seqs, num_epochs, optimizer, learning_rate = "out/net", 2, 1, {"class": "sgd"}, 0.5
forward_callback = HypothesisWriter("hyps.tsv", vocab=["a", "b"])
has_spare = globals().get("has_spare", True)

class Net(sl.Module):
    def __init__(self):
        self.embedding = sl.Embedding(label, label)
        self.spare = sl.Parameter([]) if has_spare else None

    def __call__(self, x):
        return self.embedding(x)

get_model = Net

def train_step(model, extern_data):
    model(extern_data["data"]).mark_as_loss("sum")

def forward_step(model, extern_data):
    extern_data["data"].mark_as_default_output()
"""


@pytest.fixture
def run(seqloom, training_backend, device):
    Path("run.py").write_text(f"{CONFIG}\nbackend, device = {training_backend!r}, {device!r}")
    return lambda command, *arguments, status=0: seqloom(command, "run.py", *arguments, status=status)


def test_an_override_with_an_equals_sign(run):
    assert re.search(r"Epoch 2/2 train.*rate 0\.25", run("train", "++num_epochs=2", "++learning_rate=0.25"))


@pytest.mark.parametrize("arguments", [["++num_epochs"], ["++dry_run", "++num_epochs", "2"]])
def test_an_override_without_a_value_is_a_wrong_command_line(seqloom, capsys, arguments):
    with pytest.raises(SystemExit, match="2"):
        seqloom("train", "run.py", *arguments)
    assert f"{arguments[0]} lacks its value" in capsys.readouterr().err


def test_an_override_that_nothing_reads(run):
    output = run("train", "++epochs", "3", "++epoch", "1", "++size", "3")
    assert re.findall(r"\+\+(\w+) has no effect", output) == ["epochs", "epoch"]
    assert "Did you mean 'num_epochs'?" in output and "pass --epoch" in output


def test_a_changed_model(run):
    run("train")
    assert "Warning: The model has no place for spare" in run("forward", "++has_spare", "False")
    assert "name another prefix" in run("train", "++size", "3", status=1)


def test_the_advice_on_a_changed_rate_works(run):
    run("train")
    changed = ("++num_epochs", "2", "++learning_rate", "0.25")
    (rates,) = re.findall(r"set learning_rates = ({.*?})", run("train", *changed, "++dry_run", "True"))
    assert "rate 0.25" in run("train", *changed, "++learning_rates", rates)


def test_a_glob_of_checkpoints_has_the_optimizer_files_too(run, seqloom):
    run("train", "++num_epochs", "2")
    files = [str(path) for path in Path("out").glob("net.00*")]
    assert len(files) == 4 and "average of 2 checkpoints" in seqloom("average", *files, "-o", "mean.safetensors")


@pytest.mark.parametrize(
    ("line", "message", "status"),
    [
        ("get_model = Net()", "Give the model's class, not an instance", 1),
        ("model = 'out/'", "Write it like 'out/epoch'", 0),
        ("def forward_step(): pass", r"Call mark_as_default_output\(\)", 1),
        ("extern_data['classes'] = extern_data['data']", "available_for_inference", 1),
        ("forward_data = {'class': 'ConcatDataset', 'datasets': [train, train]}", "tags more than once", 0),
        (
            "from seqloom_datasets import CorpusDataset\nclass Own(CorpusDataset):\n def __init__(self, **_): pass\n"
            "forward_data = {'class': Own}",
            r"Own.__init__ must call super\(\).__init__",
            1,
        ),
    ],
    ids=range(6),
)
def test_a_slip_in_the_config(run, line, message, status):
    Path("slip.py").write_text(f"allow_random_model_init = True\n{line}")
    assert re.search(message, run("forward", "slip.py", status=status))


@pytest.mark.parametrize(("second", "is_warned"), [("b </s>", True), ("b", False)])
def test_references_that_keep_their_end_label(seqloom, second, is_warned):
    pytest.importorskip("sacrebleu")
    Path("refs").write_text(f"x\ta </s>\ny\t{second}\n")
    Path("hyps").write_text("x\ta\ny\tb\n")
    assert ("Every reference ends in '</s>'" in seqloom("score", "refs", "hyps")) == is_warned


def test_a_narrow_terminal_keeps_the_title_and_the_bar(monkeypatch):
    class Terminal(io.TextIOWrapper):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setattr(sys, "stdout", terminal := Terminal(io.BytesIO(), "utf8"))
    with Bar("Epoch 10/12 train") as bar:
        bar.show(0.5, "50%, 0:00:03 left" + ", loss 1.234" * 9)
    terminal.seek(0)
    assert re.search(r"Epoch 10/12 train \S{16} 50%, 0:00:03 left", re.sub(r"\x1b\[.*?[a-zA-Z]", "", terminal.read()))
