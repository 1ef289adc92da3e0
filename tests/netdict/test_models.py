"""The three models in ``fixtures/netdict`` against the numbers that RETURNN gave with their checkpoints."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import seqloom as sl
from seqloom_netdict import Network, read_variables
from tests.netdict.batches import batch, load, numbers, real_part, scores, templates
from tests.netdict.tracing import traced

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


@each_model
def test_the_gradient_of_the_objective_is_its_slope(name, training_backend):
    network, inputs, stored = restored(name)
    trained = [parameter for parameter in network.parameters() if parameter.is_trained]
    start, random, backend = [numbers(p).copy() for p in trained], np.random.default_rng(0), sl.get_backend()

    def objective(arrays):
        for parameter, array in zip(trained, arrays, strict=True):
            parameter.raw_tensor = array
        scores(network, stored_batch(inputs, stored))
        return sl.get_run_ctx().total_loss().raw_tensor

    def raw(arrays):
        return [sl.convert_to_tensor(array).raw_tensor for array in arrays]

    gradients = [backend.to_numpy(x) for x in backend.gradients(objective, raw(start))]
    assert all(gradient.any() for gradient in gradients)
    # Every parameter adds to the slope along this step, and none cancels another.
    step = [np.sign(x) * random.uniform(0, 2e-4, x.shape).astype("float32") for x in gradients]
    high, low = (objective(raw(x + sign * dx for x, dx in zip(start, step, strict=True))) for sign in (1, -1))
    slope = sum((gradient * dx).sum() for gradient, dx in zip(gradients, step, strict=True))
    assert backend.to_numpy(high - low) / 2 == pytest.approx(float(slope), rel=0.01)


@pytest.mark.slow
@each_model
@pytest.mark.parametrize("mask_padding", [False, True])
def test_a_trace_serves_batches_of_other_sizes(name, mask_padding, training_backend):
    network, inputs, stored = restored(name, mask_padding=mask_padding)
    arrays, lengths = {"data": stored["data"]}, {"data": stored["data_lens"]}
    (output,) = traced(
        lambda data: [network(data)["output"]], inputs, arrays, lengths, has_lstm=name != "conformer_ctc"
    )
    assert_equal_frames(output, stored["output_alone" if mask_padding else "output"], stored["output_lens"])
