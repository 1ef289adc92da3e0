"""Forwarding and evaluating a checkpoint."""

import numpy as np
import pytest

import seqloom as sl
from seqloom.errors import CheckpointError, ConfigError, RunContextError
from seqloom_engine import Engine
from seqloom_engine.cli import main
from tests.engine.toy import B0, W0, Collect, Toy, assert_close, design, static


@pytest.fixture
def untrained(tmp_path, backend, device):
    return Toy(tmp_path, backend, "cpu" if backend == "numpy" else device)


def test_each_sequence_comes_once_longest_first_and_without_padding(toy):
    toy.train()
    callback = toy.forward(load_epoch=1, forward_data=static([{"x": seq["x"]} for seq in toy.seqs]))
    assert callback.calls == ["init", *(f"seq-{i}" for i in (5, 2, 0, 3, 1, 6, 4)), "finish"]
    for index, seq in enumerate(toy.seqs):
        output = callback.outputs[f"seq-{index}"]["y"]
        assert_close(output.raw_tensor, design([seq])[0] @ toy.by_hand(1)[0])
        assert output.dims[0].dyn_size_ext.raw_tensor == len(seq["x"])


def test_weights_of_one_backend_give_the_same_outputs_on_any(toy, backend):
    toy.train()
    other, path = Toy(toy.folder, backend, "cpu"), toy.folder / "moved.safetensors"
    assert main(["convert", str(toy.path(2)), "-o", str(path)]) == 0
    outputs = other.forward(load=str(path)).outputs
    assert_close(outputs["seq-2"]["y"].raw_tensor, design(toy.seqs[2:3])[0] @ toy.by_hand()[0])


def test_forwarding_without_a_checkpoint_is_refused(untrained):
    with pytest.raises(CheckpointError, match=r"no checkpoint to forward.*allow_random_model_init"):
        untrained.forward()
    callback = untrained.forward(allow_random_model_init=True, sort_dataset=False)
    assert callback.calls[1:-1] == [f"seq-{i}" for i in range(7)]
    assert_close(callback.outputs["seq-0"]["y"].raw_tensor, untrained.seqs[0]["x"] @ W0 + B0)


def test_a_model_without_parameters_needs_no_checkpoint(untrained):
    def forward_step(extern_data):
        sl.get_run_ctx().mark_as_default_output(extern_data["x"] * 2.0, shape=extern_data["x"].dims)

    outputs = untrained.forward(get_model=sl.Module, forward_step=forward_step).outputs
    assert_close(outputs["seq-4"]["output"].raw_tensor, 2 * untrained.seqs[4]["x"])


def test_sizes_per_beam_entry_lose_the_batch_axis(untrained):
    beam = sl.Dim(2, name="beam")

    def forward_step(extern_data):
        sizes = untrained.time.get_size_tensor() // (sl.range_over_dim(beam, device="cpu") + 1)
        sizes.sparse_dim = None
        out = sl.Dim(sizes, name="out")
        labels = sl.range_over_dim(out) + sl.zeros([sl.batch_dim, beam, out], dtype="int32")
        sl.get_run_ctx().mark_as_output(labels, "hyps", dims=[sl.batch_dim, beam, out])

    hyps = untrained.forward(get_model=sl.Module, forward_step=forward_step).outputs["seq-2"]["hyps"]
    assert hyps.dims[0] == beam and hyps.raw_tensor.shape == (2, 5)
    assert hyps.dims[1].dyn_size_ext.raw_tensor.tolist() == [5, 2]
    assert hyps.raw_tensor[0].tolist() == [0, 1, 2, 3, 4]


def test_model_outputs_give_the_order_and_must_all_be_marked(untrained):
    def forward_step(extern_data):
        sl.get_run_ctx().mark_as_output(extern_data["x"], "x")

    outputs = {"x": {"dims": [untrained.features, sl.batch_dim, untrained.time], "dtype": "float32"}}
    options = {"get_model": sl.Module, "forward_step": forward_step}
    result = untrained.forward(model_outputs=outputs, **options).outputs["seq-1"]["x"]
    assert_close(result.raw_tensor, untrained.seqs[1]["x"].T)
    with pytest.raises(RunContextError, match="scores"):
        untrained.forward(model_outputs=outputs | {"scores": {"dims": [sl.batch_dim]}}, **options)


def test_an_output_needs_the_batch_dim(untrained):
    def forward_step(model):
        sl.get_run_ctx().mark_as_output(model.weight, "w")

    with pytest.raises(RunContextError, match=r"'w'.*without batch_dim"):
        untrained.forward(forward_step=forward_step, allow_random_model_init=True)


def test_a_length_filter_must_be_allowed(untrained):
    options = {"allow_random_model_init": True, "max_seq_length": 3}
    with pytest.raises(ConfigError, match="max_seq_length would leave sequences out"):
        untrained.forward(**options)
    assert len(untrained.forward(allow_skipping_seqs_in_forward=True, **options).outputs) == 4


def test_the_callback_may_be_a_function_and_the_data_a_name(untrained):
    callback = Collect()
    options = {"forward_data": "dev", "dev": static(untrained.seqs[:2]), "allow_random_model_init": True}
    Engine(untrained.config(forward_callback=lambda: callback, **options)).forward()
    assert sorted(callback.outputs) == ["seq-0", "seq-1"]


def test_evaluation_changes_no_file(toy):
    toy.train()
    before = {path: path.read_bytes() for path in toy.folder.iterdir()}
    x, y = design(toy.seqs)
    scores = Engine(toy.config(load_epoch=1, eval=static(toy.seqs))).evaluate()
    assert scores == pytest.approx({"eval_loss_sq": np.mean((x @ toy.by_hand(1)[0] - y) ** 2)}, rel=1e-5)
    assert {path: path.read_bytes() for path in toy.folder.iterdir()} == before
