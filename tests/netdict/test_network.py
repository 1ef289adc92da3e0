"""Reading a network dict, refusing what cannot be built, and the module that comes of it."""

import copy
import re
import subprocess
import sys

import h5py
import numpy as np
import pytest

import seqloom as sl
from seqloom.errors import ArgumentError, ConfigError, DataError, DimError
from seqloom.training.weights import module_weights
from seqloom_netdict import Layer, Network, NetworkError, Source, register_layer
from seqloom_netdict.losses import LOSSES
from seqloom_netdict.registry import LAYER_CLASSES
from tests.manual import ROOT, run_examples
from tests.netdict.batches import batch, numbers, real_part, scores, templates
from tests.netdict.comparison.cases import layer, linear, one, sub
from tests.netdict.tracing import traced

SPECS = {"data": {"dim": 4}, "classes": {"dim": 3, "sparse": True}}
DATA = np.random.default_rng(0).normal(size=(2, 5, 4)).astype("float32")
CLASSES = np.array([[0, 1, 2, 1, 0], [2, 2, 1, 0, 0]], "int32")


def build(layers, **options):
    """The network, and a batch for it."""
    inputs = templates(SPECS)
    network = Network(layers, inputs, **options)
    return network, batch(inputs, {"data": DATA, "classes": CLASSES}, {"data": [5, 3], "classes": [5, 3]})


def output(layers, **options):
    network, data = build(layers, **options)
    return numbers(network(data)["output"])


def problems(layers, **options):
    with pytest.raises(NetworkError) as caught:
        build(layers, **options)
    return caught.value.problems


def augment(source, self):
    return self.network.get_config().typed_value("transform")(source(0))


def shuffle(source, **_):
    import tensorflow as tf

    return tf.random.shuffle(source(0))


def test_all_problems_are_reported_together_also_behind_broken_layers():
    layers = {
        "class": layer("lineal"),
        "option": linear(2, "class", wiht_bias=False, activation="rleu"),
        "text": layer("eval", "option", eval="tf.signal.fft(source(0)) + self.output"),
        "function": layer("eval", "text", eval=shuffle),
        "source": layer("copy", ["function", "nowhere"]),
        "loop": layer("rec", "source", unit={"output": layer("copy", "prev:output")}),
        "ping": layer("copy", "pong"),
        "pong": layer("copy", ["ping", "loop"]),
        "shape": layer("split_dims", axis="F", dims=(3, 2)),
        "inner": sub(one("softmax", n_out=2, loss="fast_bw")),
        "unused": layer("nonsense"),
        **one("copy", ["pong", "shape", "inner"]),
    }
    with pytest.raises(NetworkError) as caught:
        build(layers)
    expected = [
        "'class': the class 'lineal' is not supported. Did you mean 'linear'",
        "'option': the option 'wiht_bias' is not supported. Did you mean 'with_bias'",
        "'option': activation='rleu' is not supported.*Did you mean 'relu'",
        "'text': .*tf.signal is TensorFlow code",
        "'text': .*it uses self",
        "'function': .*tf.random is TensorFlow code",
        "'source': 'nowhere' cannot be found",
        "'loop': .*decoder loops and their search are not supported",
        "'p[io]ng': it depends on itself: p[io]ng -> p[io]ng -> p[io]ng",
        "'shape': .*cannot split",
        "'inner/output': the loss 'fast_bw' is not supported",
    ]
    assert [pattern for pattern in expected if not re.search(f"layer {pattern}", str(caught.value))] == []
    assert len(caught.value.problems) == len(expected) - 1


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ({}, "no such layer, and none has a loss"),
        ({"output": "linear"}, "must be a dict"),
        ({"output": {"from": "data"}}, "has no class"),
        (one("choice"), "decoder loops"),
        (one("copy", "prev:output"), "decoder loops"),
        (one("copy", "output"), "depends on itself"),
        (one("copy", "data:missing"), "extern_data has no key 'missing'"),
        (one("copy", 3), "from must be a name"),
        (one("copy", []), "needs a source"),
        (one("copy", ["data", "data:classes"]), "needs features, but its input has labels"),
        (one("copy", "data:classes", dropout=0.1), "needs features"),
        (one("copy", dropout=1.5), "from 0 to below 1"),
        (one("copy", n_out=5), "ask for dim=5"),
        (one("copy", out_type={"dtype": "int32"}), "ask for dtype='int32'"),
        (one("copy", out_type=lambda **_: None), "must be a dict"),
        (one("copy", "data/inner"), "no such layer"),
        (one("linear"), "needs n_out or a target"),
        (one("linear", n_out="3"), "must be an integer"),
        (one("linear", n_out=2, with_bias=2), "with_bias must be True or False, not 2"),
        (one("copy", extra_deps="data"), "extra_deps must be a list"),
        (one("gather", axis="T", position=1.5), "position must be an integer or the name of a layer, not 1.5"),
        (one("linear", n_out=2, reuse_params="other"), "'reuse_params' is not supported"),
        (one("linear", n_out=2, param_dropout=0.1), "'param_dropout' is not supported"),
        (one("linear", n_out=2, forward_weights_init="load_txt_file_initializer('w')"), "no initializer"),
        (one("linear", n_out=2, forward_weights_init="variance_scaling_initializer(mode='in')"), "fan_in"),
        (one("linear", n_out=2, bias_init=np.zeros(3)), "initial values"),
        (one("linear", n_out=2, batch_norm={"moment": 0.1}), "in batch_norm, the option 'moment'"),
        (one("softmax", n_out=2, loss="ce"), "does not fit its target"),
        (one("softmax", loss="ce", loss_opts={"label_smoothing_gaussian": True}), "in loss_opts"),
        (one("softmax", loss="ctc", loss_opts={"ctc_opts": {"ctc_merge_repeated": False}}), "may only set"),
        (one("softmax", loss="ce", loss_scale=0.5, loss_opts={"scale": 2}), "contradict"),
        (one("combine", kind="add", dropout=0.1), "'dropout' is not supported"),
        (one("combine", ["data", "a"], kind="add") | {"a": linear(3)}, "matches none"),
        (one("conv", n_out=2, padding="same"), "'filter_size' is required"),
        (one("conv", n_out=2, padding="same", filter_size=(3, 3)), "window has 2 axes"),
        (one("conv", n_out=2, padding="same", filter_size=(0,)), "positive"),
        (one("conv", n_out=3, padding="same", filter_size=(3,), groups=2), "groups do not divide"),
        (one("pool", mode="median", pool_size=(2,)), "'max' or 'avg'"),
        (one("rec", unit="gru", n_out=2), "one of nativelstm2"),
        (one("rec", unit="lstm", n_out=2, unit_opts={"forget_bias": 1.0}), "forget_bias"),
        (one("rec", unit="lstm", n_out=2, initial_state="keep_over_epoch"), "initial_state"),
        (one("reduce", mode="sum", axes="sideways"), "describes no axis"),
        (one("reduce", mode="sum", axes="dim:9"), "has no axis 'dim:9'"),
        (one("reduce", mode="sum"), "either axis or axes"),
        (one("merge_dims", axes=["B", "T"]), "batch axis"),
        (one("eval", eval="source(0) *"), "cannot read it"),
        (one("eval", eval="(" * 5000 + "1" + ")" * 4000), "cannot read it"),
        (one("eval", eval="source(0) + " * 1000 + "1"), "longer than 10000"),
        (one("eval", eval="source(0) * factor"), "'factor', which is not among its eval_locals"),
        (one("eval", eval="source(1)"), "there are 1 sources"),
        (one("eval", eval="source(0)[:, 1]"), "looks into a TensorFlow tensor"),
        (one("eval", eval="tf.reduce_sum(source(0), axis=-1)"), "keepdims"),
        (one("eval", eval=augment), "sl.audio.specaugment"),
        (one("eval", eval=lambda source: 1 / 0), "ZeroDivisionError"),
        ({"a-b": linear(4), "a:b": linear(4, "a-b"), **one("copy", "a:b")}, "clashes"),
        ({"close.1": linear(4), **one("copy", "close.1")}, "clashes with the module's own"),
        ({"output": sub({1: linear(2), **one("copy")})}, "has no subnetwork"),
        ({"output": sub({"inner": linear(2)})}, "'output/output' cannot be found"),
    ],
)
def test_refusal(layers, message):
    assert [text for _, text in problems(layers) if message in text], problems(layers)


def test_options_that_are_off_are_accepted():
    options = {"reuse_params": None, "spatial_smoothing": 0.0, "param_device": "CPU", "dropout": 0, "loss": None}
    np.testing.assert_array_equal(output(one("combine", ["data", "data"], kind="mul", **options)), DATA * DATA)


def test_a_chain_of_thousands_of_layers():
    layers = {f"l{i}": layer("eval", f"l{i - 1}" if i else "data", eval="source(0) + 1") for i in range(3000)}
    np.testing.assert_allclose(output(layers | one("copy", "l2999")), DATA + 3000, rtol=1e-5)
    ((_, message),) = problems(layers | one("copy", "l2999") | {"l0": layer("copy", "output")})
    assert "depends on itself" in message and len(message) < 200


def test_the_nesting_of_subnetworks_is_limited():
    layers = one("eval", eval="source(0) * 2")
    for _ in range(32):
        layers = {"output": sub(layers)}
    np.testing.assert_array_equal(output(layers), DATA * 2)
    assert "at most 32 deep" in problems({"output": sub(layers)})[0][1]
    layers["output"]["subnetwork"] = layers
    assert "at most 32 deep" in problems(layers)[0][1]


def test_the_number_of_layers_is_limited(monkeypatch):
    monkeypatch.setattr("seqloom_netdict.graph.MAX_LAYERS", 500)
    layers = one("copy")
    for _ in range(30):
        layers = {"first": sub(layers), "output": sub(layers, "first")}
        layers["first"]["is_output_layer"] = True
    with pytest.raises(ConfigError, match="more than 500 layers"):
        build(layers)


def test_a_call_needs_only_the_data_of_its_layers():
    layers = {"hidden": linear(2), "extra": layer("copy", "data:classes"), **one("softmax", "hidden", loss="ce")}
    network, data = build(layers)
    assert network.layer_names == ["hidden", "output"]
    assert (network.data_keys(), network.data_keys(["output"])) == ({"data", "classes"}, {"data"})
    assert network(sl.TensorDict({"data": data["data"]}))["output"].dim == 3
    with pytest.raises(ArgumentError, match="has not built a layer 'extra'"):
        network(data, layers=["extra"])
    assert build(layers, outputs=["extra"])[0].data_keys(["extra"]) == {"classes"}


@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        (one("softmax", loss="ce"), False),
        (one("reduce", mode="max", axis="F"), False),
        (one("conv", filter_size=(1,), padding="same", n_out=2), False),
        (one("batch_norm"), False),
        (one("softmax", loss="ctc"), True),
        (one("window", window_size=3), True),
        (one("rec", unit="lstm", n_out=2), True),
        (one("positional_encoding", add_to_input=True), True),
        ({"output": sub(one("reduce", mode="max", axis="T"))}, True),
    ],
)
def test_looks_across_time(layers, expected):
    assert build(layers)[0].looks_across_time is expected


def test_building_leaves_the_sizes_of_a_current_batch_alone():
    _, data = build(one("copy"))
    network = Network(one("reduce", mode="sum", axis="T"), data)
    np.testing.assert_allclose(numbers(network(data)["output"]), real_part(DATA, {1: [5, 3]}).sum(1), rtol=1e-6)


def test_building_neither_sees_nor_changes_the_context_of_a_step(backend):
    network, data = build(one("softmax", loss="ctc"))
    scores(network, data, train_flag=True)
    ctx = sl.get_run_ctx()
    tallies = dict(ctx._tallies)
    build(one("softmax", loss="ctc"))
    assert sl.get_run_ctx() is ctx and ctx.train_flag and "score" in ctx.losses
    assert tallies and all(ctx._tallies[words] is count for words, count in tallies.items())


def test_the_dims_of_extern_data_and_those_derived_from_them_name_axes():
    time = sl.Dim(None, name="time")
    inputs = templates({"data": {"dims": [sl.batch_dim, time, sl.Dim(4)]}})
    layers = {
        "half": layer("slice", axis=time, slice_step=2),
        **one("reduce", "half", mode="sum", axis=time.ceildiv_right(2)),
    }
    result = Network(layers, inputs)(batch(inputs, {"data": DATA}, {"data": [5, 3]}))["output"]
    np.testing.assert_allclose(numbers(result), real_part(DATA, {1: [5, 3]})[:, ::2].sum(1), rtol=1e-6)


@pytest.mark.parametrize("bounds", [(1, 4, None), (-2, None, None), (None, 2, None), (None, None, -2)])
def test_a_slice_of_time_is_one_of_each_sequence(bounds):
    options = dict(zip(("slice_start", "slice_end", "slice_step"), bounds, strict=True))
    network, data = build(one("slice", axis="T", **options), mask_padding=True)
    result = network(data)["output"]
    for row, length in enumerate(numbers(result.dims[1].get_size_tensor())):
        np.testing.assert_array_equal(numbers(result)[row, :length], DATA[row, : (5, 3)[row]][slice(*bounds)])


def test_lengths_that_differ_are_an_error():
    network, data = build({"short": layer("slice", axis="T", slice_start=1), **one("softmax", "short", loss="ce")})
    with pytest.raises(DataError, match=r"'output' has the lengths \[4, 2\], but its target \[5, 3\]"):
        scores(network, data)
    network, data = build({"short": layer("slice", axis="T", slice_start=1), **one("copy", ["data", "short"])})
    with pytest.raises(DimError, match="layer 'output': its sources have 5 and 4 frames"):
        network(data)


def test_layers_with_equal_sources_and_dropout_share_the_mask(backend):
    layers = {name: layer("copy", dropout=0.5, dropout_noise_shape={"*": None}) for name in "ab"}
    network, data = build(layers | one("combine", ["a", "b"], kind="sub"))
    sl.init_train_step_run_ctx()
    outputs = network(data, layers=["a", "output"])
    assert (numbers(outputs["a"]) == 0).any() and not numbers(outputs["output"]).any()


def test_a_function_gets_seqloom_tensors_and_the_stand_in_for_tensorflow(backend):
    def gate(source, scale, **_):
        import tensorflow as tf

        return tf.math.tanh(source(0)) * sl.exp(source(0)) * scale

    actual = output(one("eval", eval=gate, eval_locals={"scale": 3.0}))
    np.testing.assert_allclose(actual, np.tanh(DATA) * np.exp(DATA) * 3, rtol=1e-5)


def test_specaugment_can_be_an_eval_function(backend):
    def transform(source):
        x = source(0)
        return sl.audio.specaugment(x, spatial_dim=x.get_time_dim_tag(), global_train_step_dependent=False)

    network, data = build(one("eval", eval=transform))
    np.testing.assert_array_equal(numbers(network(data)["output"]), DATA)
    sl.init_train_step_run_ctx()
    assert (numbers(network(data)["output"])[0] == 0).any()


def test_a_class_of_ones_own(backend, monkeypatch):
    monkeypatch.setitem(LAYER_CLASSES, "scaled", None)

    @register_layer("scaled")
    def scaled(layer: Layer, x: sl.Tensor, *, start: float, shift: Source | None = None):
        y = x * layer.parameter("scale", [x.feature_dim], start)
        return y if shift is None else y + shift

    network, data = build(one("scaled", start=2, shift="data", L2=0.5))
    assert [name for name, _ in network.named_parameters()] == ["output/scale"]
    np.testing.assert_allclose(numbers(network(data)["output"]), 3 * DATA, rtol=1e-6)
    assert scores(network, data, train_flag=True)["constraints"] == (8, 1)
    assert problems(one("scaled", start="2")) == [("output", "start must be a number, not '2'")]


def test_mistakes_in_a_class_of_ones_own(monkeypatch):
    monkeypatch.setitem(LAYER_CLASSES, "raw", None)
    register_layer("raw")(lambda layer, x: x.raw_tensor)
    assert problems(one("raw")) == [("output", "its class must return a seqloom Tensor, not ndarray")]
    with pytest.raises(ArgumentError, match="needs the name"):
        register_layer(lambda layer, x: x)
    for function in (lambda layer, x, factor=2: x, lambda layer, x, **options: x, lambda layer, **options: 0):
        with pytest.raises(ArgumentError, match="each of its options by name"):
            register_layer("raw")(function)


def test_the_examples_in_the_manual_run(monkeypatch):
    monkeypatch.setitem(LAYER_CLASSES, "scale", None)
    layers = one("copy", "source")
    assert run_examples("docs/netdict-layers.md", network=layers)["model"].layer_names == ["output"]
    np.testing.assert_array_equal(output(layers), DATA)  # SpecAugment acts only in training.


def test_the_manual_names_every_class():
    page = (ROOT / "docs/netdict-layers.md").read_text("utf8")
    first_cells = " ".join(re.findall(r"(?m)^\| (.*?) \|", page))
    assert [name for name in (*LAYER_CLASSES, *LOSSES) if f"`{name}`" not in first_cells] == []


def test_it_is_an_ordinary_module(backend):
    network, data = build({"a.b": linear(3, forward_weights_init=0.5), **one("copy", "a.b")})
    assert {name: weight.shape for name, weight in module_weights(network).items()} == {"a.b/W": (4, 3), "a.b/b": (3,)}
    twin = copy.deepcopy(network)
    twin.get_deep("a.b/b").assign(1.0)
    difference = numbers(twin(data)["output"]) - numbers(network(data)["output"])
    np.testing.assert_allclose(difference[:, :3], 1, rtol=1e-5)


def test_orthogonal_weights_are_orthogonal(backend):
    weight = numbers(build(one("linear", n_out=6, forward_weights_init="orthogonal"))[0].get_deep("output/W"))
    np.testing.assert_allclose(weight @ weight.T, np.eye(4), atol=1e-5)


def test_a_dump_is_completed_when_the_process_ends(tmp_path):
    program = f"""
from tests.netdict.test_network import build, np, one, sl
sl.select_backend("numpy")
network, data = build(one("hdf_dump", filename={str(tmp_path / "dump.hdf")!r}))
data["seq_tag"] = sl.convert_to_tensor(np.array(["a", "b"]), dims=[sl.batch_dim])
network(data)
"""
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)
    with h5py.File(tmp_path / "dump.hdf") as file:
        np.testing.assert_array_equal(file["inputs"], np.concatenate([DATA[0], DATA[1, :3]]))


def test_lengths_that_differ_spoil_the_loss_of_a_trace(training_backend):
    if training_backend != "tensorflow":
        pytest.skip("only TensorFlow traces the training step by default")
    inputs = templates(SPECS)
    network = Network(one("softmax", loss="ce"), inputs)

    def loss(data):
        sl.init_train_step_run_ctx()
        network.train_step(data)
        return [sl.get_run_ctx().total_loss()]

    arrays = {"data": DATA, "classes": CLASSES}
    assert np.isfinite(traced(loss, inputs, arrays, {"data": [5, 3], "classes": [5, 3]}))
    assert np.isnan(traced(loss, inputs, arrays, {"data": [5, 3], "classes": [5, 4]}))
    assert Network(one("copy"), inputs).layer_names == ["output"]  # The dims still have the trace's sizes.


def test_a_dry_run_writes_no_file(folder):
    network, data = build(one("hdf_dump", filename="dump.hdf"), dry_run=True)
    network(data)
    network.close()
    assert network.has_side_effects and not list(folder.glob("dump.hdf*"))
