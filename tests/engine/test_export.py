"""Exports, opened the way that their users open them."""

import errno
from contextlib import nullcontext

import numpy as np
import pytest

import seqloom as sl
from seqloom.errors import BackendError, CheckpointError
from seqloom.training import ExportError
from seqloom_engine import Engine
from seqloom_engine.cli import main
from seqloom_engine.storage.atomic import WriteError
from tests.engine import export_models
from tests.engine.export_models import CLASSES, FRAMES, LABELS, TIME, entries
from tests.engine.toy import Collect, Toy, static

SUFFIXES = {"torch": ".onnx", "tensorflow": ".savedmodel"}


@pytest.fixture
def engine(training_backend):
    if training_backend not in SUFFIXES:
        pytest.skip(f"the backend {training_backend!r} cannot export")
    options = {"backend": training_backend, "device": "cpu", "allow_random_model_init": True, "max_seqs": 1}
    return lambda config: Engine(options | config)


def run_export(path, inputs):
    if path.is_file():
        import onnxruntime

        session = onnxruntime.InferenceSession(path)
        return dict(zip([output.name for output in session.get_outputs()], session.run(None, inputs), strict=True))
    import tensorflow as tf

    model = tf.saved_model.load(str(path))
    return {name: x.numpy() for name, x in model.signatures["serving_default"](**inputs).items()}


def padded(seqs):
    inputs = {}
    for key in seqs[0]:
        inputs[f"{key}_lengths"] = lengths = np.array([len(seq[key]) for seq in seqs], "int32")
        inputs[key] = np.ones((len(seqs), lengths.max(), *seqs[0][key].shape[1:]), seqs[0][key].dtype)
        for row, seq in zip(inputs[key], seqs, strict=True):
            row[: len(seq[key])] = seq[key]
    return inputs


def draw(config, key, length):
    template, rng = config["extern_data"][key], np.random.default_rng(length)
    if "sparse_dim" in template:
        return rng.integers(CLASSES.dimension, size=length, dtype="int32")
    return rng.normal(size=[length, *(dim.dimension for dim in template["dims"][2:])]).astype("float32")


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("name", "lengths"),
    [
        ("lstm", {"data": [131, 0, 7]}),
        slow("conformer", {"data": [131, 4, 77]}),
        slow("recognizer", {"data": [9001, 700, 12345]}),
        slow("transformer", {"data": [131, 1, 7], "classes": [4, 140, 1]}),
        slow("rotary_lm", {"data": [131, 1, 7]}),
        slow("assorted_ops", {"data": [131, 2, 7]}),
    ],
)
def test_an_export_gives_what_forwarding_gives_for_each_sequence_alone(engine, tmp_path, name, lengths):
    config, path = getattr(export_models, name)(), tmp_path / "export"
    engine(config).export(path)
    assert list(tmp_path.iterdir()) == [path]
    seqs = [{key: draw(config, key, sizes[i]) for key, sizes in lengths.items()} for i in range(3)]
    config["extern_data"] = {key: config["extern_data"][key] for key in lengths}
    engine(config | {"trace": False}).forward(static(seqs), forwarded := Collect())
    for batch in (seqs, seqs[:1]):
        got = run_export(path, padded(batch))
        for i in range(len(batch)):
            for key, expected in forwarded.outputs[f"seq-{i}"].data.items():
                key = "data_out" if key == "data" else key
                values = got[key][i, : got[f"{key}_lengths"][i]] if expected.dims[0].is_dynamic() else got[key][i]
                np.testing.assert_allclose(values, expected.raw_tensor, rtol=1e-4, atol=1e-4, strict=True)


def test_the_command_writes_beside_the_checkpoint(engine, training_backend, tmp_path, capsys):
    (config := tmp_path / "config.py").write_text(
        "from tests.engine.toy import Toy\nfrom pathlib import Path\n"
        f"globals().update(Toy(Path({str(tmp_path)!r}), {training_backend!r}, 'cpu').config())\n"
    )
    assert main(["train", str(config), "++trace", "False"]) == 0
    command, path = ["export", str(config), "--epoch", "1"], tmp_path / f"net.001{SUFFIXES[training_backend]}"
    path.write_text("old")
    assert main(command) == 1
    assert "pass --force to replace it" in capsys.readouterr().err
    assert main([*command, "--force"]) == 0
    ports = ["Inputs", "x float32 [batch, x_axis1, 3]", "x_lengths int32 [batch]"]
    ports += ["Outputs", "y float32 [batch, x_axis1]", "y_lengths int32 [batch]"]
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()[-7:-1]] == ports
    got = run_export(path, padded([{"x": np.eye(4, 3, dtype="float32")}]))["y"][0]
    np.testing.assert_allclose([*got[:3] - got[3], got[3]], Toy(tmp_path, training_backend, "cpu").by_hand(1)[0], 1e-5)


def test_no_folder_is_lost(engine, tmp_path, monkeypatch):
    (tmp_path / "export").mkdir()
    (tmp_path / "export" / "notes").write_text("mine")
    monkeypatch.chdir(tmp_path)
    export = engine(entries(sl.Module, lambda model, inputs: {"y": -inputs["data"]}, data=FRAMES)).export
    with pytest.raises(ExportError, match="holds the working directory"):
        export(".", force=True)
    export("export", force=True)
    assert (tmp_path / "export.old1" / "notes").read_text() == "mine"


def test_trouble_with_files_is_not_blamed_on_the_step(engine, tmp_path, monkeypatch):
    def fill_the_disk(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    made = engine(entries(sl.Module, lambda model, inputs: {"y": -inputs["data"]}, data=FRAMES))
    exporter = type(made.trainer.exporter())
    (path := tmp_path / "export").write_text("old")
    with pytest.raises(WriteError, match="export is a file, and not a folder"):
        made.export(path / "inside")
    monkeypatch.setattr(exporter, "write", fill_the_disk)
    with pytest.raises(WriteError, match="No space left"):
        made.export(path, force=True)
    monkeypatch.setattr(exporter, "write", lambda self, step, example, path: path.write_text("damaged"))
    with pytest.raises(ExportError, match=r"^The export cannot be opened"):
        made.export(path, force=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.slow
def test_loops_are_for_saved_models_only(engine, training_backend, tmp_path):
    config = export_models.lstm() | {"get_model": lambda: sl.ZoneoutLSTM(export_models.FEATURES, export_models.HIDDEN)}
    with pytest.raises(ExportError, match=r"sl\.scan") if training_backend == "torch" else nullcontext():
        assert engine(config).export(tmp_path / "export").is_dir()


def test_an_export_that_fails_its_check_is_not_kept(engine, tmp_path):
    def step(model, inputs):
        x = inputs["data"]
        return {"output": x * 1.001 if x.backend.is_tracing() else x * 1.0}

    (path := tmp_path / "export").write_text("old")
    with pytest.raises(ExportError, match=r"'output' differs from the original's by 1.0e-03, .* batch of 1"):
        engine(entries(sl.Module, step, data=FRAMES)).export(path, force=True)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


@pytest.mark.slow
def test_a_decision_beyond_the_checked_lengths_is_noticed(engine, training_backend, tmp_path, capsys):
    def step(model, inputs):
        return {"output": inputs["data"] * (2.0 if TIME.width > 1000 else 3.0)}

    export = engine(entries(sl.Module, step, data=FRAMES)).export
    if training_backend == "torch":
        export(tmp_path / "export")
        assert "holds only while data_axis1 is at most 1000." in capsys.readouterr().out
    else:
        with pytest.raises(ExportError, match="cannot be exported"):
            export(tmp_path / "export")


def search(model, inputs):
    scorer = sl.search.DecoderScorer(model, start_label=0, end_label=0)
    return {"output": sl.search.beam_search(scorer, batch_dims=[sl.batch_dim], beam_size=2, max_length=2).labels}


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (search, "cannot be exported to .*: a search"),
        (lambda model, inputs: {"output": inputs["data"] + int(inputs["data"].raw_tensor[0, 0] > 1)}, "cannot be exp"),
        slow(lambda model, inputs: {"output": inputs["data"] + int(TIME.width)}, "cannot be exported|failed its check"),
        (lambda model, inputs: {"output": inputs["seq_tag"]}, "strings as 'seq_tag'"),
        (lambda model, inputs: dict.fromkeys(["x", "x_lengths"], inputs["data"]), "two arrays named 'x_lengths'"),
        (lambda model, inputs: {}, "marks no output"),
    ],
)
def test_steps_that_cannot_be_exported(engine, tmp_path, step, message):
    with pytest.raises(ExportError, match=message):
        engine(entries(export_models.rotary_lm()["get_model"], step, data=LABELS)).export(tmp_path / "export")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("key", ["audio:1", "größe", "class"])
def test_names_that_a_saved_model_cannot_have(engine, training_backend, tmp_path, key):
    if training_backend != "tensorflow":
        pytest.skip("ONNX takes any name")
    with pytest.raises(ExportError, match=f"cannot name an input '{key}'"):
        engine(entries(sl.Module, lambda model, inputs: {"y": -inputs[key]}, **{key: FRAMES})).export(tmp_path / "out")


def test_exporting_needs_a_checkpoint_and_a_backend_that_can(engine, tmp_path):
    with pytest.raises(CheckpointError, match="no checkpoint to export"):
        engine(export_models.lstm() | {"allow_random_model_init": False}).export(tmp_path / "export")
    with pytest.raises(BackendError, match="'numpy' cannot export"):
        engine(export_models.lstm() | {"backend": "numpy"}).export(tmp_path / "export")
