"""Each layer class against what RETURNN gave for the networks of ``comparison/cases.py``."""

import h5py
import numpy as np
import pytest

import seqloom as sl
from seqloom_netdict import Network
from seqloom_netdict.losses import LOSSES
from seqloom_netdict.registry import LAYER_CLASSES
from tests.netdict.batches import batch, lengths_of, load, numbers, real_part, scores, templates
from tests.netdict.comparison import cases, storage
from tests.netdict.tracing import traced

RECORDED = storage.load()
INPUTS, RUNS = RECORDED["inputs"], RECORDED["runs"]
COMPARED = [
    key for key, run in RUNS.items() if run is not None and key.split("-")[0] in cases.CASES and key.count("-") == 2
]


def _repeats_version_0(key):
    """Whether RETURNN gave the same numbers there. The order of a window's axes is left to the window's own cases."""
    runs = RUNS[key], RUNS[key.replace("-21-", "-0-")]
    new, old = (str([np.sort(run["output"], None).tolist(), run["changed"], run["objective"]]) for run in runs)
    return "-21-" in key and "window" not in key and new == old


# Beside those that are named after a class or a loss, these run on every backend by default.
TYPICAL = {*LAYER_CLASSES, *LOSSES, "linear_labels", "eval_functions", "conv_stride", "conv_2d", "conv_depthwise"}
TYPICAL |= {"pool_max_same", "pool_avg_same", "rec_native", "rec_standard", "self_attention_shift", "reduce_mean"}
TYPICAL |= {"activation_gelu", "combine_add", "reinterpret_size_base", "split_dims_time", "slice_time", "ce_smoothed"}


def case(value, *, slow, everywhere):
    return pytest.param(
        value, marks=[pytest.mark.slow] * slow + [pytest.mark.slow_except_on("numpy")] * (not everywhere)
    )


def build(layers, **options):
    inputs = templates(cases.EXTERN_DATA)
    return Network(cases.with_dims(layers, lambda size, name: sl.Dim(size, name=name)), inputs, **options), inputs


def feed(inputs, arrays=INPUTS, lengths=cases.LENGTHS):
    data = batch(inputs, arrays, lengths)
    data["seq_tag"] = sl.convert_to_tensor(np.array(cases.TAGS[: len(arrays["data"])]), dims=[sl.batch_dim])
    return data


def check_output(output, run):
    expected, lengths = run["output"], {int(axis): sizes.tolist() for axis, sizes in run["lengths"].items()}
    if run["batch_axis"] is None:
        actual = numbers(output)
    else:
        order = [0, *lengths, *(axis for axis in range(1, expected.ndim) if axis not in lengths)]
        lengths = dict(enumerate(lengths.values(), 1))
        assert lengths_of(output) == lengths
        actual, expected = real_part(numbers(output), lengths), real_part(expected.transpose(order), lengths)
        if run["feature_axis"] is not None and order.index(run["feature_axis"]) not in lengths:
            assert output.feature_dim_axis == order.index(run["feature_axis"])
    assert (output.dim if output.sparse else None) == run["labels"]
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-5, strict=True)


def check_scores(network, data, run, training):
    marked = scores(network, data, training)
    skipped = {name for name, value in run["losses"].items() if value == 0}  # RETURNN's form of only_on_eval.
    expected = {
        kind if len(sums) == 1 else f"{kind}_{name}": (float(value), 1 / float(run["norm_factors"][name]))
        for kind, sums in (("score", run["losses"]), ("error", run["errors"]))
        for name, value in sums.items()
        if name not in skipped
    }
    assert marked.keys() - {"constraints"} == expected.keys()
    for name, pair in expected.items():
        assert marked[name] == pytest.approx(pair, rel=1e-4, abs=1e-5)
    if not training and any("L2" in str(layer) for layer in run["layers"].values()):
        scores(load(network, run["variables"]), data, train_flag=True)  # Only training adds the L2 terms.
    assert numbers(sl.get_run_ctx().total_loss()) == pytest.approx(run["objective"], rel=1e-4)


@pytest.mark.parametrize(
    "key", [case(key, slow=_repeats_version_0(key), everywhere=key.split("-")[0] in TYPICAL) for key in COMPARED]
)
def test_gives_what_returnn_gave(key, backend, folder):
    (name, version, mode), run = key.split("-"), RUNS[key]
    network, inputs = build(cases.CASES[name], behavior_version=int(version))
    load(network, run["variables"])
    assert sorted(key for key, parameter in network.named_parameters() if parameter.is_trained) == run["trained"]

    data = feed(inputs)
    sl.init_train_step_run_ctx(train_flag=mode == "train")
    check_output(network(data)["output"], run)
    for variable, parameter in network.named_parameters():
        expected = run["changed"].get(variable, run["variables"][variable])
        np.testing.assert_allclose(numbers(parameter), expected, rtol=1e-4, atol=1e-5, err_msg=variable)
    if run["norm_factors"]:
        check_scores(load(network, run["variables"]), data, run | {"layers": cases.CASES[name]}, mode == "train")
    network.close()
    if "file" in run:
        with h5py.File("dump.hdf") as file:
            np.testing.assert_allclose(file["inputs"][...], run["file"]["inputs"], atol=1e-6, strict=True)
            assert file["seqLengths"][:, 0].tolist() == run["file"]["seqLengths"][:, 0].tolist()
            assert file["seqTags"].asstr()[...].tolist() == cases.TAGS


# It cuts frames off in one batch, and none in the batch that the trace has seen.
TRACED_BY_DEFAULT = ("reinterpret_size_base", True)


@pytest.mark.parametrize(
    ("name", "mask_padding"),
    [
        pytest.param(name, masks, marks=[] if (name, masks) == TRACED_BY_DEFAULT else pytest.mark.slow)
        for name in cases.CASES
        if not name.startswith(("hdf_dump", "activation"))
        for masks in (False, True)
    ],
)
def test_a_trace_gives_what_eager_execution_does(name, mask_padding, training_backend):
    network, inputs = build(cases.CASES[name], mask_padding=mask_padding)
    variables, training = RUNS[f"{name}-0-eval"]["variables"], training_backend == "tensorflow"
    keys = {"data", *network.data_keys(), *network.data_keys(["output"])}

    def results(data):
        sl.init_train_step_run_ctx(train_flag=training and name != "dropout")
        output = network(data)["output"]
        if training:
            network.train_step(data)
        return [output.copy_masked(0), *(loss.get_mean_loss() for loss in sl.get_run_ctx().losses.values())]

    load(network, variables)
    expected = [numbers(x) for x in results(feed(inputs))]
    load(network, variables)
    arrays, lengths = ({key: x for key, x in values.items() if key in keys} for values in (INPUTS, cases.LENGTHS))
    actual = traced(results, inputs, arrays, lengths, has_lstm="'rec'" in str(cases.CASES[name]))
    for mine, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(mine, wanted, rtol=1e-4, atol=2e-5)


def test_every_class_and_case_is_compared():
    names = {key.split("-")[0] for key in COMPARED}
    assert names == set(cases.CASES) >= TYPICAL - set(LAYER_CLASSES)
    assert {layer["class"] for name in names for layer in cases.CASES[name].values()} == set(LAYER_CLASSES)


# These mix the sequences of a batch, or have no batch, as they are asked to.
ACROSS_THE_BATCH = ("reduce_batch", "as_is_scalar", "constant_shape", "relative_positional_encoding", "hdf_dump")
ALONG_TIME = ("conv", "pool", "transposed", "window", "norm", "pad", "slice_time", "split_dims", "self_att", "rec_s")


@pytest.mark.parametrize(
    "name",
    [
        case(name, slow=not (name.startswith(ALONG_TIME) or name.endswith("default")), everywhere=name in TYPICAL)
        for name in cases.CASES
        if not name.startswith(ACROSS_THE_BATCH)
    ],
)
def test_with_masking_a_sequence_gets_the_result_that_it_has_alone(name, backend):
    run = RUNS[f"{name}-0-eval"]
    masking, inputs = build(cases.CASES[name], mask_padding=True)
    spoilt = {key: array.copy() for key, array in INPUTS.items()}
    for key, lengths in cases.LENGTHS.items():
        spoilt[key] = np.concatenate([spoilt[key], spoilt[key][:, :1]], axis=1)
        for row, length in enumerate(lengths):
            spoilt[key][row, length:] = np.nan if spoilt[key].dtype.kind == "f" else 1
    with sl.switches_ctx(packing=True), np.errstate(invalid="ignore"):
        together = load(masking, run["variables"])(feed(inputs, spoilt))["output"]
    values, lengths = numbers(together), lengths_of(together)

    # The frames that size_base cuts off are padding even in a batch of one.
    plain, inputs = build(cases.CASES[name], mask_padding=name == "reinterpret_size_base")
    for row in (1, 2):
        own = {key: [sizes[row]] for key, sizes in cases.LENGTHS.items()}
        arrays = {key: x[row : row + 1, : own[key][0]] if key in own else x[row : row + 1] for key, x in INPUTS.items()}
        alone = load(plain, run["variables"])(feed(inputs, arrays, own))["output"]
        assert lengths_of(alone) == {axis: [sizes[row]] for axis, sizes in lengths.items()}
        real = tuple(slice(sizes[row]) for sizes in lengths.values())
        np.testing.assert_allclose(values[row][real], numbers(alone)[0][real], rtol=1e-4, atol=2e-5, equal_nan=False)


@pytest.mark.parametrize("name", cases.INITIAL_CASES)
def test_initial_values_are_distributed_as_in_returnn(name, backend):
    network, _ = build(cases.WIDE | cases.INITIAL_CASES[name])
    initial = {key: numbers(p) for key, p in network.named_parameters() if key.startswith("output/")}
    assert initial.keys() == RUNS[f"initial-{name}"].keys()
    for key, statistics in RUNS[f"initial-{name}"].items():
        mean, deviation, low, high = statistics.tolist()
        values, unbounded = initial[key], high - mean > 3 * deviation
        assert values.mean() == pytest.approx(mean, abs=deviation / 10 + 1e-6)
        assert values.std() == pytest.approx(deviation, rel=0.05, abs=1e-6)
        assert np.ptp(values) == pytest.approx(high - low, rel=0.3 if unbounded else 0.03, abs=1e-6)


@pytest.mark.parametrize("name", cases.DROPOUT_CASES)
def test_dropout_masks_vary_over_the_same_axes_as_in_returnn(name, backend):
    network, inputs = build(cases.ONES | cases.one("dropout", "ones", dropout=0.5, **cases.DROPOUT_CASES[name]))
    sl.init_train_step_run_ctx()
    masks = np.array([numbers(network(feed(inputs))["output"])[:, :4] for _ in range(6)])
    assert set(masks.flat) == {0, 2}
    assert [bool(np.ptp(masks, axis=axis).any()) for axis in range(1, 5)] == RUNS[f"mask-{name}"]
