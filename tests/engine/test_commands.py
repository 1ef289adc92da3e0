"""The ``seqloom`` command, and what it shows."""

import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from seqloom.backend import get_backend, installed_backends
from seqloom.training import Checkpoint, read_safetensors, write_safetensors
from seqloom_engine.rates.file import read_rate_file
from tests.engine.launcher import TAGGER
from tests.engine.toy import assert_close

LEAKY = """
class Context(sl.Module):
    def __call__(self, x):
        return {}

class Leaky(Tagger):
    def __init__(self):
        super().__init__()
        self.blocks = sl.Sequential(sl.Linear(features, features), Context(), sl.Linear(features, features))

    def __call__(self, x):
        return super().__call__(self.blocks(x))

get_model = Leaky
"""
FORWARDING = """
from seqloom_engine import HypothesisWriter

eval_datasets = {"short": {"class": "StaticDataset", "data": draw(3, 2)}}
forward_callback = HypothesisWriter("hyps.tsv", vocab=["a", "b", "c"])

def forward_step(model, extern_data):
    sl.reduce_argmax(model(extern_data["data"]), axis=classes).mark_as_default_output()
"""


@pytest.fixture
def on(training_backend, device):
    return "++backend", training_backend, "++device", device


def test_help_and_the_list_of_backends_import_no_framework():
    script = "import sys; from seqloom_engine.cli import main; main(['backends']); import seqloom_engine.tasks; "
    script += "print({'torch', 'tensorflow', 'returnn', 'rich', 'matplotlib'} & set(sys.modules)); main(['--help'])"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert re.search("^numpy ", output, re.MULTILINE) and "set()" in output
    assert all(name in output for name in ("train", "forward", "eval", "check", "plot", "average", "convert"))


def test_train_and_eval(seqloom, on):
    output = seqloom("train", TAGGER, *on, "++num_epochs", "2", "++log", "logs/run", "++log_verbosity", "5")
    assert Path("logs/run").read_text() == output
    assert re.search(r"^  hidden: Linear +48  weight\[5, 8\]  bias\[8\]$", output, re.MULTILINE)
    assert re.search(r"Epoch 2/2 train, step 12, ce \d\.\d{3,}, .* complete 100.00%", output)
    assert re.search(r"Epoch 2/2 train: 13 steps, .* frames/s with [\d.]+% padding", output)
    score = float(re.search(r"^dev_loss_ce (.*)$", seqloom("eval", TAGGER, *on, "--epoch", "1"), re.MULTILINE)[1])
    assert_close(score, read_rate_file(Path("net.learning_rates"))[1].scores["dev_loss_ce"])


def test_dataset_and_epoch_choose_what_is_run(seqloom, on):
    Path("more.py").write_text(FORWARDING)
    seqloom("train", TAGGER, "more.py", *on, "++num_epochs", "2")
    recorded = read_rate_file("net.learning_rates")[1].scores["short_loss_ce"]
    output = seqloom("eval", TAGGER, "more.py", *on, "--dataset", "short", "--epoch", "1", "++load", "net.002")
    assert_close(float(re.search(r"^short_loss_ce (.*)$", output, re.MULTILINE)[1]), recorded)
    assert "dev_loss" not in output
    assert "Did you mean 'short'?" in seqloom("eval", TAGGER, "more.py", *on, "--dataset", "shorter", status=1)

    forward = ("forward", TAGGER, "more.py", *on)
    assert "Set forward_data, or choose with --dataset" in seqloom(*forward, status=1)
    assert "Wrote 3 sequences" in seqloom(*forward, "--dataset", "short")
    seqloom("data", "dump", TAGGER, "--dataset", "dev", "-o", "dev.hdf")
    assert "Wrote 7 sequences" in seqloom(*forward, "--dataset", "dev.hdf")
    assert "with a checkpoint are [1, 2]" in seqloom(*forward, "--dataset", "dev", "--epoch", "3", status=1)
    assert "pass --epoch 2" in seqloom(*forward, "--dataset", "dev", "++num_epochs", "1")


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["train", "run.py", "--num-epochs=3"], "An option of the config is set by ++num_epochs VALUE"),
        (["forward", "run.py", "--epo", "1"], "unrecognized arguments: --epo 1"),
        (["forward", "run.py", "--epoch", "0"], "expected an integer from 1 up, got '0'"),
        (["convert", "a.pt"], "required: -o/--output"),
        (["backends", "++device", "cpu"], "backends reads no config"),
    ],
)
def test_a_wrong_command_line_has_status_2(seqloom, capsys, argv, message):
    with pytest.raises(SystemExit, match="2"):
        seqloom(*argv)
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("command", ["average", "convert"])
def test_only_force_replaces_a_file(seqloom, command):
    write_safetensors(Path("net.safetensors"), Checkpoint({"w": np.float32([1, 2])}))
    (old := Path("old.safetensors")).write_text("mine")
    assert "pass --force" in seqloom(command, "net", "-o", old.name, status=1) and old.read_text() == "mine"
    seqloom(command, "net", "--output", old.name, "--force")
    assert read_safetensors(old).arrays["w"].tolist() == [1, 2]


def test_backends_can_be_tried_out(seqloom, monkeypatch):
    numpy_only = {"numpy": installed_backends()["numpy"]}
    monkeypatch.setattr("seqloom.backend.installed_backends", lambda: numpy_only)
    assert re.match(r"numpy .* \(does not train\)\n", seqloom("backends", "--check"))
    monkeypatch.setattr(type(get_backend("numpy")), "trainer_class", lambda self: __import__("absent_library"))
    assert "its trainer is broken: No module named 'absent_library'" in seqloom("backends", "--check")


def test_a_missing_library_is_named_by_its_own_install_line(seqloom, monkeypatch):
    for library in ("rapidfuzz", "sacrebleu"):
        monkeypatch.setitem(sys.modules, library, None)
    assert seqloom("score", "refs", "hyps", status=1).endswith("pip install rapidfuzz sacrebleu\n")


def test_a_terminal_gets_a_bar_and_a_log_does_not(seqloom, on, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    options = (*on, "++num_epochs", "1", "++dry_run", "true")
    assert "\x1b" not in seqloom("train", TAGGER, *options)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stdout", terminal := Terminal())
    seqloom("train", TAGGER, *options)
    assert "Epoch 1/1 train" in terminal.getvalue() and "\x1b" in terminal.getvalue()


def test_a_mistake_is_shown_with_the_users_frames_only(seqloom, on, monkeypatch):
    Path("wrong.py").write_text("def train_step(model, extern_data):\n    model.out(extern_data['data'])\n")
    output = seqloom("train", TAGGER, "wrong.py", *on, status=1)
    assert output.count('File "') == 1 and 'File "wrong.py", line 2' in output
    assert "DimError: " in output and "in the module out (Linear)" in output
    monkeypatch.setenv("SEQLOOM_TRACEBACK", "1")
    assert "engine.py" in seqloom("train", TAGGER, "wrong.py", *on, status=1)


def test_a_missing_backend_or_file_takes_one_line(seqloom):
    assert re.fullmatch("BackendNotFoundError: .*'caffe'.*\n", seqloom("train", TAGGER, "++backend", "caffe", status=1))
    assert re.fullmatch("ConfigError: .*absent.py.*\n", seqloom("train", "absent.py", status=1))


def test_check_shows_equal_layers_once(seqloom, on):
    Path("deep.py").write_text(
        "def get_model():\n"
        "    model, sizes = Tagger(), [sl.Dim(size) for size in (5, 5, 7)]\n"
        "    model.stack = sl.ModuleList(sl.Sequential(sl.LayerNorm(size)) for size in sizes)\n"
        "    return model\n"
    )
    output = seqloom("check", TAGGER, "deep.py", *on)
    assert re.findall(r"LayerNorm +(\d+)", output) == ["10", "14"]
    assert re.search(r"1: Sequential +10  like the one before", output)


def test_check_passes_a_sound_model_and_writes_nothing(seqloom, on):
    output = seqloom("check", TAGGER, *on, "++log", "log", "++learning_rat", "1")
    assert "Did you mean 'learning_rate'?" in output and "norm: BatchNorm" in output
    assert re.search(r"One step on 4 sequences of train gives ce \d", output)
    assert "No module's output depends on the padding or on batch mates." in output
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("x - sl.reduce_mean(x, axis=time, use_mask=False)", "the values in the padding"),
        ("x - sl.reduce_mean(x, axis=[sl.batch_dim, time])", "the other sequences of the batch"),
        ("x * sl.cast(sl.copy_to_device(time.get_dim_value_tensor()), x.dtype)", "the amount of padding"),
    ],
)
def test_check_names_the_first_module_that_leaks(seqloom, on, expression, cause):
    Path("leaky.py").write_text(LEAKY.format(expression))
    assert f"the module blocks.1 (Context) depends on {cause}" in seqloom("check", TAGGER, "leaky.py", *on, status=1)


def test_average(seqloom):
    for number, values in enumerate(([1, 2], [2, 4], [6, 0])):
        write_safetensors(Path(f"{number}.safetensors"), Checkpoint({"w": np.float32(values), "n": np.array(number)}))
    names = [f"{number}.safetensors" for number in range(3)]
    seqloom("average", *names, "-o", "mean.safetensors")
    arrays = read_safetensors(Path("mean.safetensors")).arrays
    assert (arrays["w"].tolist(), arrays["w"].dtype, arrays["n"]) == ([3, 2], "float32", 2)
    assert "exists already" in seqloom("average", *names[:2], "-o", "mean.safetensors", status=1)
    write_safetensors(Path("other.safetensors"), Checkpoint({"w": np.ones(2, "float32")}))
    assert "n is missing in other" in seqloom("average", "other.safetensors", names[0], "-o", "x.safetensors", status=1)


def test_plot(seqloom):
    pytest.importorskip("matplotlib")
    from seqloom_engine.reporting.curves import plot_curves

    run = Path(__file__).parents[1] / "fixtures" / "train_run" / "out"
    epochs = read_rate_file(run / "learning_rates")
    ce, rate = plot_curves({"_a $x^$": epochs, "b": {1: epochs[1]}}, ["*_ce"]).axes
    assert [text.get_text() for text in ce.get_legend().get_texts()] == [
        "_a $x^$ dev",
        "_a $x^$ train",
        "b dev",
        "b train",
    ]
    np.testing.assert_allclose(ce.lines[0].get_xydata(), [[1, 0.599750], [2, 0.517165]], atol=1e-6)
    assert rate.lines[0].get_ydata().tolist() == [0.05, 0.02]
    ce.figure.savefig(io.BytesIO())
    seqloom("plot", str(run))
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")
    assert "No score matches wer" in seqloom("plot", str(run), "--scores", "wer", status=1)


@pytest.mark.parametrize("run", ["run.py", "out/net", "out/net.learning_rates", "out"])
def test_plot_finds_the_rates_of_a_run(seqloom, run):
    pytest.importorskip("matplotlib")
    Path("run.py").write_text("model = 'out/net'")
    Path("out").mkdir()
    Path("out/net.learning_rates").write_text("{1: EpochData(learningRate=0.1, error={'dev_loss_own': 1.0})}")
    assert "The runs have dev_loss_own." in seqloom("plot", run, "--scores", "wer", status=1)


def test_plot_reads_overrides_for_a_config(seqloom):
    Path("run.py").write_text("")
    assert "lacks learning_rate_file" in seqloom("plot", "run.py", status=1)
    assert "short.learning_rates does not exist" in seqloom("plot", "run.py", "++model", "short", status=1)
    assert "out is no config" in seqloom("plot", "out", "++model", "short", status=1)


def test_tensorboard(toy):
    accumulator = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    toy.train(num_epochs=1, use_tensorboard=True)
    toy.train(use_tensorboard=True)
    events = accumulator.EventAccumulator(str(toy.folder / "net.tensorboard")).Reload()
    assert [event.step for event in events.Scalars("step/sq")] == list(range(1, 9))
    assert_close([event.value for event in events.Scalars("train/sq")], [toy.by_hand(1)[1], toy.by_hand(2)[1]])
    assert_close(events.Scalars("step/learning_rate")[0].value, toy.rate)
