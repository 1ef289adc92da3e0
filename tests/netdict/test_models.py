"""The three models in ``fixtures/netdict`` against the numbers that RETURNN gave with their checkpoints."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import seqloom as sl
from seqloom_netdict import Network, read_variables
from tests.netdict.batches import batch, load, numbers, real_part, scores, templates

FIXTURES = Path(__file__).parents[1] / "fixtures" / "netdict"
INNER_LAYERS = {
    "blstm": ["lstm1_fw", "lstm1_bw", "lstm2_bw", "aux"],
    "conformer_ctc": ["merged", "att", "bn"],
    "subnet": ["stacked", "block-1"],
}
each_model = pytest.mark.parametrize("name", INNER_LAYERS)


def restored(name, **options):
    """The network with its checkpoint, the templates of its inputs, and the stored arrays."""
    config = runpy.run_path(str(FIXTURES / f"{name}.config"))
    specs = config.get("extern_data") or {
        "data": {"dim": config["num_inputs"]},
        "classes": {"dim": config["num_outputs"], "sparse": True},
    }
    inputs, variables = templates(specs), read_variables(FIXTURES / f"{name}.001")
    del variables["global_step"]
    network = Network(config["network"], inputs, behavior_version=config.get("behavior_version", 0), **options)
    with np.load(FIXTURES / f"{name}.npz") as stored:
        return load(network, variables), inputs, dict(stored)


def stored_batch(inputs, stored):
    return batch(inputs, {key: stored[key] for key in inputs}, {key: stored[f"{key}_lens"] for key in inputs})


def assert_equal_frames(actual, expected, lengths):
    np.testing.assert_allclose(real_part(actual, {1: lengths}), real_part(expected, {1: lengths}), atol=1e-4)


@each_model
def test_outputs_and_inner_layers(name, backend):
    network, inputs, stored = restored(name)
    outputs = network(stored_batch(inputs, stored), layers=["output", *INNER_LAYERS[name]])
    assert numbers(outputs["output"].dims[1].get_size_tensor()).tolist() == stored["output_lens"].tolist()
    for layer, output in outputs.items():
        assert_equal_frames(numbers(output), stored[layer], stored["output_lens"])
        if name != "blstm":  # Here the padding reaches real frames, so it has to be the same too.
            np.testing.assert_allclose(numbers(output), stored[layer], atol=1e-4)


@each_model
def test_losses_errors_and_objective(name, backend):
    network, inputs, stored = restored(name)
    data, layers = stored_batch(inputs, stored), ["aux", "output"] if name == "blstm" else ["output"]
    expected = {
        f"{kind}_{layer}" if len(layers) > 1 else kind: (float(stored[f"{key}_{layer}"]), stored["classes_lens"].sum())
        for kind, key in (("score", "loss"), ("error", "errors"))
        for layer in layers
    }
    assert scores(network, data) == {key: pytest.approx(pair, rel=1e-5) for key, pair in expected.items()}
    objective = numbers(sl.get_run_ctx().total_loss())
    penalty, _ = scores(network, data, train_flag=True).get("constraints", (0, 1))
    assert objective + penalty == pytest.approx(float(stored["objective"]), rel=1e-5)


@each_model
@pytest.mark.parametrize("packing", [False, True])
def test_masking_gives_each_sequence_its_result_alone(name, packing, backend):
    network, inputs, stored = restored(name, mask_padding=True)
    for row, length in enumerate(stored["data_lens"]):
        stored["data"][row, length:] = 1 if name == "subnet" else np.nan
    with sl.switches_ctx(packing=packing), np.errstate(invalid="ignore"):
        output = network(stored_batch(inputs, stored))["output"]
    assert_equal_frames(numbers(output), stored["output_alone"], stored["output_lens"])


def traced(backend, network, inputs, example):
    """The output as a function of the data and its lengths, traced on the example for all sizes."""
    from seqloom.training.step import fill_inputs

    def function(data, lengths):
        count = sl.get_backend().full((), sl.get_backend().shape(lengths)[0], "int32", "cpu")
        return network(fill_inputs(inputs, {"data": data}, {"data": lengths}, count))["output"].raw_tensor

    if backend == "tensorflow":
        import tensorflow as tf

        data = tf.TensorSpec([None, None, *example[0].shape[2:]], example[0].dtype)
        return tf.function(function, input_signature=[data, tf.TensorSpec([None], "int32")], autograph=False)

    import torch

    from seqloom_torch.bridge import to_torch_module

    class Wrapper(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = to_torch_module(network)

        def forward(self, data, lengths):
            return function(data, lengths)

    free = torch.export.Dim.AUTO
    return torch.export.export(Wrapper(), example, dynamic_shapes=({0: free, 1: free}, {0: free})).module()


@each_model
@pytest.mark.parametrize("mask_padding", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_trace_serves_batches_of_other_sizes(name, mask_padding, training_backend):
    if training_backend not in ("torch", "tensorflow"):
        pytest.skip("the test knows only the tracers of torch and TensorFlow")
    network, inputs, stored = restored(name, mask_padding=mask_padding)

    def arrays(data, lengths):
        return sl.convert_to_tensor(data).raw_tensor, sl.convert_to_tensor(lengths, device="cpu").raw_tensor

    data, lengths = stored["data"], stored["data_lens"].astype("int32")
    example = arrays(np.concatenate([data[:2]] * 2, axis=1)[:, :-3], lengths[:2])
    output = traced(training_backend, network, inputs, example)(*arrays(data, lengths))
    expected = stored["output_alone" if mask_padding else "output"]
    assert_equal_frames(sl.get_backend().to_numpy(output), expected, stored["output_lens"])
