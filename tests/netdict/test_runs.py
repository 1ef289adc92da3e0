"""Whole runs against those of RETURNN, which tests/fixtures/netdict/training/record.py has stored."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from seqloom_datasets import SimpleHDFWriter
from seqloom_engine import Engine, load_config
from seqloom_engine.rates.file import read_rate_file
from seqloom_engine.storage.formats import read_weights
from seqloom_engine.storage.model_files import with_suffix
from seqloom_netdict import read_variables

EXAMPLE = Path(__file__).parents[2] / "examples" / "12ax_network.py"
on_torch = pytest.mark.slow_except_on("torch")


def recorded(name):
    return json.loads(Path(f"{name}.json").read_text())


def printed_scores(output):
    return {line.split()[0]: float(line.split()[1]) for line in output.splitlines() if line.startswith("dev_")}


def returnns_files():
    return {path: path.read_bytes() for path in Path().glob("net.001.*") if path.suffix not in (".pt", ".safetensors")}


@pytest.mark.parametrize(
    "name", ["resumed", "clipped", *(pytest.param(x, marks=on_torch) for x in ("chunked", "filtered", "framewise"))]
)
def test_training_gives_returnns_scores_and_weights(seqloom, training_backend, name):
    before, expected, prefix = returnns_files(), recorded(name), "net" if name == "resumed" else "run"
    cleanup = 'cleanup_old_models = {"keep_last_n": 1, "keep_best_n": 0, "keep": []}'
    output = seqloom(f"train base.config {name}.config ++backend {training_backend} ++num_workers 0", cleanup)
    assert ("with a new optimizer" in output) == (name == "resumed")

    epochs = read_rate_file(Path(f"{prefix}.rates"))
    assert list(map(str, epochs)) == list(expected["epochs"])
    for ours, theirs in zip(epochs.values(), expected["epochs"].values(), strict=True):
        assert ours.learning_rate == pytest.approx(theirs["rate"])
        assert ours.scores == pytest.approx(theirs["scores"], rel=1e-4)
    checkpoint = read_weights(with_suffix(f"{prefix}.{max(epochs):03d}"))
    assert checkpoint.progress.step == expected["weights"].pop("global_step")
    assert checkpoint.arrays.keys() == expected["weights"].keys()
    for key, values in expected["weights"].items():
        np.testing.assert_allclose(checkpoint.arrays[key], values, atol=2e-5, err_msg=key)
    assert returnns_files() == before


def test_forwarding_writes_returnns_hdf_file(seqloom, backend):
    line = f"forward base.config forward.config ++backend {backend} ++num_workers 0"
    seqloom(line)
    with h5py.File("dump-fwd-epoch-1.hdf") as ours, h5py.File("forward.hdf") as theirs:
        assert dict(ours.attrs) == dict(theirs.attrs)
        np.testing.assert_allclose(ours["inputs"], theirs["inputs"], atol=1e-5, strict=True)
        for key in ("seqLengths", "seqTags"):
            np.testing.assert_array_equal(ours[key], theirs[key])


def test_forwarding_sorts_a_stored_dataset_and_keeps_its_labels(seqloom):
    writer = SimpleHDFWriter(
        "in.hdf", 9, None, 2, {"classes": (2, 1, "int32")}, extra_labels={"classes": ["no", "yes"]}
    )
    for tag, length in zip("abcd", (5, 2, 7, 3), strict=True):
        writer.insert_batch(
            np.ones((1, length, 9), "float32"), [length], [tag], {"classes": np.zeros((1, length), "i")}
        )
    writer.close()
    seqloom("convert frontend.001 -o net.002.safetensors")  # The latest epoch, which would not load.
    line = "forward base.config ++backend numpy ++num_workers 0"
    for layer, labels in (("output", [b"no", b"yes"]), ("lstm", [])):
        seqloom(
            line, f"eval = 'in.hdf'; epoch = 1; forward_output_layer = {layer!r}; forward_override_hdf_output = True"
        )
        with h5py.File("dump-fwd-epoch-1.hdf") as file:
            assert (list(file["seqTags"]), list(file["labels"])) == ([b"b", b"d", b"a", b"c"], labels)


def test_forwarding_needs_no_targets_and_replaces_a_file_only_on_request(seqloom):
    line = "forward blstm.config ++backend numpy ++output_file out.hdf ++forward_output_layer lstm1_bw"
    adding = """
import numpy
batch = numpy.load("blstm.npz")
eval = {"class": "StaticDataset", "data": [{"data": x[:n]} for x, n in zip(batch["data"], batch["data_lens"])]}
eval["seq_ordering"] = "default"
forward_batch_size = 100
"""
    Path("out.hdf").write_text("precious")
    assert "forward_override_hdf_output" in seqloom(line, adding, status=1)
    assert Path("out.hdf").read_text() == "precious"
    seqloom(line + " ++forward_override_hdf_output True", adding)
    batch = np.load("blstm.npz")
    expected = np.concatenate([x[:n] for x, n in zip(batch["lstm1_bw"], batch["data_lens"], strict=True)])
    with h5py.File("out.hdf") as file:
        np.testing.assert_allclose(file["inputs"], expected, atol=1e-5)


def test_forwarding_needs_an_output_layer(seqloom):
    line = "forward base.config forward.config ++backend numpy ++num_workers 0"
    assert "forward_output_layer" in seqloom(line, "del network['output']", status=1)
    assert not list(Path().glob("dump*"))


@pytest.mark.parametrize("choice", ["", "++load_epoch 1", "++load net.001", "++load net.001.meta", "converted"])
def test_each_way_to_name_a_checkpoint_gives_returnns_scores(seqloom, choice):
    if choice == "converted":
        seqloom("convert net.001 -o net.001.safetensors")
        Path("net.001.index").unlink()
    output = seqloom(f"eval base.config ++backend numpy ++num_workers 0 {choice.removeprefix('converted')}")
    scores = recorded("resumed")["epochs"]["1"]["scores"]
    expected = {key: value for key, value in scores.items() if key.startswith("dev_")}
    assert printed_scores(output) == pytest.approx(expected, rel=1e-5)


@on_torch
def test_training_goes_on_from_a_converted_checkpoint(seqloom, training_backend):
    seqloom("convert net.001 -o net.001.safetensors")
    Path("net.001.index").unlink()
    seqloom(f"train base.config resumed.config ++backend {training_backend} ++num_epochs 2 ++num_workers 0")
    expected = recorded("resumed")["epochs"]["2"]["scores"]
    assert read_rate_file(Path("net.rates"))[2].scores == pytest.approx(expected, rel=1e-4)
    assert Path("net.001.safetensors").exists()


def test_a_damaged_checkpoint_stops_the_training_and_nothing_is_lost(seqloom, training_backend):
    data = Path("net.001.data-00000-of-00001")
    data.write_bytes(data.read_bytes()[:-1])
    before = returnns_files(), Path("net.rates").read_text()
    assert f"{data} is damaged" in seqloom(f"train base.config ++backend {training_backend}", status=1)
    assert (returnns_files(), Path("net.rates").read_text()) == before


def test_preloading_into_a_subnetwork(folder):
    config = load_config("base.config", {"backend": "numpy"})
    inner = {"mix": config.values["network"]["mix"], "output": {"class": "copy", "from": "mix"}}
    config.values["network"] = {"output": {"class": "subnetwork", "subnetwork": inner}}
    config.values.update(model=None, preload_from_files={"old": {"filename": "net.001", "prefix": "output/"}})
    stored = read_variables("net.001")
    np.testing.assert_equal(Engine(config).trainer.get_weights(), {f"output/mix/{x}": stored[f"mix/{x}"] for x in "Wb"})


@pytest.mark.parametrize("converted", [False, True])
def test_a_frontend_model_with_a_shared_layer(seqloom, backend, converted):
    assert "second.weight" not in read_variables("frontend.001")
    if converted:
        seqloom("convert frontend.001 -o ours.safetensors")
    load = "++load ours" if converted else ""
    output = seqloom(f"eval frontend.config ++backend {backend} ++num_workers 0 {load}")
    expected = recorded("frontend")["epochs"]["1"]["scores"]["dev_loss:ce"]
    assert printed_scores(output) == pytest.approx({"dev_loss_ce": expected}, rel=1e-5)


@on_torch
def test_check_finds_the_leak_that_mask_padding_closes(seqloom, training_backend):
    before = sorted(Path().iterdir())
    assert "padding" in seqloom(f"check base.config ++backend {training_backend}", status=1)
    assert "No module's output depends" in seqloom(f"check base.config ++backend {training_backend} ++mask_padding 1")
    assert sorted(Path().iterdir()) == before


def test_the_example_learns_its_task(folder, training_backend):
    from returnn.__main__ import main

    main(["rnn.py", str(EXAMPLE), "++backend", training_backend, "++num_epochs", "2"])
    epochs = read_rate_file(Path("out/12ax_network/learning_rates"))
    assert epochs[max(epochs)].scores["dev_error"] < 0.01


@pytest.mark.parametrize(
    "name", ["subnet", *(pytest.param(x, marks=pytest.mark.slow) for x in ("blstm", "conformer_ctc"))]
)
def test_an_export_gives_returnns_outputs(folder, training_backend, name):
    if training_backend == "torch":
        pytest.importorskip("onnxruntime")
    engine, batch = Engine(load_config(f"{name}.config", {"backend": training_backend})), np.load(f"{name}.npz")
    engine.export(Path("exported"), length=16)
    outputs = engine.trainer.exporter().load(Path("exported"))(
        {"data": batch["data"], "data_lengths": batch["data_lens"]}
    )
    np.testing.assert_array_equal(outputs["output_lengths"], batch["output_lens"])
    for ours, theirs, length in zip(outputs["output"], batch["output"], batch["output_lens"], strict=True):
        np.testing.assert_allclose(ours[:length], theirs[:length], atol=1e-4)


def test_hdf_dump_writes_in_a_run_but_not_in_a_check(seqloom, folder, training_backend):
    adding = "network['dump'] = {'class': 'hdf_dump', 'filename': 'mix.hdf', 'from': 'mix', 'is_output_layer': True}"
    seqloom(f"check base.config ++backend {training_backend} ++mask_padding 1", adding)
    assert not Path("mix.hdf").exists()
    keeping = "\nmodels = []\nshutdown_callback = lambda model: models.append(model) or print('shut down')"
    assert "shut down" in seqloom(f"eval base.config ++backend {training_backend} ++num_workers 0", adding + keeping)
    with h5py.File("mix.hdf") as ours, h5py.File("forward.hdf") as same_sequences:
        assert ours["inputs"].shape == (len(same_sequences["inputs"]), 5)
