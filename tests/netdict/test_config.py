"""What the options of a network config mean, and which are refused."""

import re
import sys

import pytest

from seqloom.errors import ConfigError
from seqloom_engine import Engine
from seqloom_engine.config.conversions import batching_rules, update_rule
from seqloom_netdict.config import translator
from tests.manual import ROOT

NETWORK = {"output": {"class": "softmax", "loss": "ce", "from": "data"}}
RECURRENT = {"lstm": {"class": "rec", "unit": "lstm", "n_out": 2}, "output": {**NETWORK["output"], "from": "lstm"}}
TASK = {"class": "Task12AXDataset", "num_seqs": 2}


def options(**entries):
    return Engine({"network": NETWORK, "num_inputs": 9, "num_outputs": 2, **entries})._options


@pytest.mark.parametrize(
    ("entries", "installed", "expected"),
    [
        ({"use_tensorflow": True}, "numpy tensorflow torch", "tensorflow"),
        ({"backend": "tensorflow-net-dict"}, "numpy tensorflow torch", "tensorflow"),
        ({}, "numpy tensorflow torch", "tensorflow"),
        ({"use_tensorflow": True, "backend": "torch"}, "numpy tensorflow torch", "torch"),
        ({"use_tensorflow": True}, "numpy torch", None),
        ({"backend": "tensorflow-net-dict"}, "numpy", None),
    ],
)
def test_the_choice_of_backend(monkeypatch, entries, installed, expected):
    monkeypatch.setattr(translator, "installed_backends", installed.split)
    assert options(**entries).backend == expected


@pytest.mark.parametrize(("version", "has_bias"), [(None, False), (9, False), (10, True)])
def test_the_behavior_version_is_the_configs_own(backend, version, has_bias):
    network = {"output": {"class": "conv", "filter_size": (3,), "padding": "same", "n_out": 2, "from": "data"}}
    engine = Engine({"network": network, "num_inputs": 3, "backend": backend, "behavior_version": version})
    assert ("output/bias" in engine.trainer.weights()) == has_bias


@pytest.mark.parametrize(
    "entries",
    [
        {},
        {"num_inputs": None, "num_outputs": {"data": [9, 2], "classes": (2, 1), "unused": (5, 3)}},
        {"num_outputs": {"classes": 2}},
        {"num_outputs": (2, 1)},
        {"num_inputs": 1, "extern_data": {"data": (9, 2), "classes": {"dim": 2, "sparse": True}}},
        {"extern_data": {"data": {"shape": (None, 9)}, "classes": {"shape": (None,), "dim": 2, "sparse": True}}},
        {"num_inputs": None, "num_outputs": None, "dev": "config:dict(task_data)", "task_data": TASK},
    ],
)
def test_all_spellings_of_the_inputs_agree(entries):
    inputs = options(**entries).extern_data
    assert sorted(inputs) == ["classes", "data"]
    assert [dim.dimension for dim in inputs["data"].dims] == [None, None, 9]
    assert [dim.dimension for dim in inputs["classes"].dims] == [None, None]
    assert (inputs["data"].sparse_dim, inputs["classes"].sparse_dim.dimension) == (None, 2)
    assert (inputs["data"].available_for_inference, inputs["classes"].available_for_inference) == (True, False)


@pytest.mark.parametrize(
    ("entries", "kind", "keywords"),
    [
        ({}, "sgd", {"momentum": 0}),
        ({"momentum": 0.9}, "sgd", {"momentum": 0.9, "nesterov": False}),
        ({"optimizer": {"class": "Momentum"}, "momentum": 0.5}, "sgd", {"momentum": 0.5}),
        ({"nadam": True}, "tfadam", {"nesterov": True, "eps": 1e-16}),
        ({"optimizer": {"class": "nadam", "epsilon": 1e-8}, "optimizer_epsilon": 1}, "tfadam", {"eps": 1e-8}),
        ({"optimizer": {"class": "AdamOptimizer"}, "momentum": 0.9}, "tfadam", {"nesterov": False}),
    ],
)
def test_optimizers(entries, kind, keywords):
    spec = update_rule(options(**entries)).optimizer
    assert spec.name == kind
    assert spec.keywords.items() >= keywords.items()


def test_limits_count_only_for_the_keys_in_use():
    parsed = options(
        network=RECURRENT, batch_size=70, chunking="50:25", dev={**TASK, "chunking": 30}, forward_batch_size=90
    )
    train, dev, forward = (batching_rules(parsed, name) for name in ("train", "dev", "forward"))
    assert train.chunking == [{"data": 50, "classes": 50}, {"data": 25, "classes": 25}]
    assert (dev.chunking, dev.batch_size) == ([{"data": 30, "classes": 30}], {"data": 70, "classes": 70})
    assert (forward.chunking, forward.batch_size) == (None, {"data": 90})


def test_batch_size_is_one_frame_unless_it_is_set():
    assert batching_rules(options(), "dev").batch_size == {"data": 1, "classes": 1}
    assert batching_rules(options(batch_size=None), "dev").batch_size is None


def test_a_change_inside_the_network_counts():
    def startup_callback(config):
        config.typed_value("network").update(RECURRENT)

    parsed = options(network=dict(NETWORK), startup_callback=startup_callback, chunking=30)
    assert batching_rules(parsed, "train").chunking == [{"data": 30, "classes": 30}]


def test_misspelt_options_of_network_dicts_are_pointed_out(capsys):
    options(mask_pading=True, optimiser_epsilon=1e-8, nadam=True)
    assert re.findall(r"Did you mean (\w+)", "".join(capsys.readouterr())) == ["mask_padding", "optimizer_epsilon"]


def test_all_faults_are_reported_together():
    network = {"loop": {"class": "choice", "from": "data"}, "output": {"class": "copy", "from": ["loop", "nowhere"]}}
    with pytest.raises(ConfigError) as caught:
        options(
            network=network,
            pretrain={},
            use_last_best_model={"modulo": 2},
            optimizer={"class": "adam", "learning_rate_multiplier": 2},
            train={**TASK, "window": 3},
            task="search",
        )
    names = ("pretrain", "use_last_best_model", "learning_rate_multiplier", "window = 3", "search", "choice")
    assert [name for name in (*names, "nowhere") if name not in str(caught.value)] == []


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"network": None, "get_network": lambda epoch: {}}, "get_network is not supported"),
        ({"optimizer": {"class": "adamw"}}, "'adamw' is not supported"),
        ({"adam": True, "momentum": 0.9}, "adam and momentum each"),
        ({"num_outputs": {"classes": "many"}}, r"num_outputs\['classes'\] does not describe"),
        ({"num_inputs": None, "num_outputs": None}, "needs extern_data"),
        ({"num_inputs": "9"}, "num_inputs must be an integer"),
        ({"batching_by_dataset": {"dev": 3}}, "dict of dicts"),
        ({"network": RECURRENT, "chunking": "10:x"}, "must be a number"),
        ({"network": RECURRENT, "chunking": 100, "max_seq_length": 50}, "drop all whole chunks"),
        ({"network": ["output"]}, "dict"),
        ({"network": NETWORK | {"#config": {"learning_rate": 1}}}, "cannot change the config"),
        ({"network": {"extra.2:output": NETWORK["output"]}}, "extra networks"),
        ({"network": {"output": {"class": "hdf_dump", "filename": "x"}}, "distributed": {}}, "several processes"),
        ({"mask_padding": "no"}, "mask_padding must be True or False, not 'no'"),
        ({"mask_padding": 2}, "mask_padding must be True or False, not 2"),
        ({"num_outputs": "2"}, "num_outputs must be an integer"),
        ({"optimizer": {"class": "adam", "beta1": "high"}}, "In optimizer, beta1 must be a number, not 'high'"),
        ({"optimizer": {"class": "sgd", "momentun": 0.9}}, r"Did you mean 'momentum'\?$"),
        ({"dev": "config:dev_data"}, "name 'dev_data' is not defined"),
        ({"shutdown_callback": "stop"}, "shutdown_callback must be a function"),
        ({"chunk_eval": True}, "chunking of its own"),
        ({"behavior_version": "new"}, "behavior_version"),
        ({"forward_output_layer": "outptu"}, "outptu"),
    ],
)
def test_bad_options(entries, message):
    with pytest.raises(ConfigError, match=message):
        options(**entries)


@pytest.mark.parametrize("name", translator.Translator.options)
def test_each_option_is_checked_and_in_the_manual(name):
    with pytest.raises(ConfigError, match=rf"{name} must be .*, not \{{1\}}\.$"):
        options(**{name: {1}})
    first_cells = re.findall(r"(?m)^\| (.*?) \|", (ROOT / "docs/netdict.md").read_text("utf8"))
    assert any(f"`{name}`" in cell for cell in first_cells)


def test_the_configs_shutdown_callback_need_not_take_the_model():
    calls = []
    engine = Engine(
        {"network": NETWORK, "num_inputs": 9, "num_outputs": 2, "backend": "numpy"}
        | {"shutdown_callback": lambda: calls.append("shut down")}
    )
    assert engine.trainer.model.layer_names == ["output"]
    engine.close()
    assert calls == ["shut down"]


def test_the_usual_lines_of_an_old_config_raise_no_alarm(seqloom):
    adding = """
from returnn.tf.util.data import FeatureDim, SpatialDim, batch_dim
extern_data = {
    "data": {"dim_tags": [batch_dim, SpatialDim("time"), FeatureDim("symbols", 9)]},
    "classes": {"dim": 2, "sparse": True},
}
window, chunking, cache_size, pretrain, gradient_clip, accum_grad_multiple_step = 1, "0", "0", None, 0, 0
multiprocessing = update_on_device = tf_log_memory_usage = True
forward_batch_size, gradient_nan_inf_filter, truncation, update_batch_size = 5000, True, -1, 0
"""
    assert "Warning" not in seqloom("eval base.config ++backend numpy ++num_workers 0", adding)


@pytest.mark.parametrize(
    "line",
    [
        "import tensorflow as tf",
        "from TFUtil import Data",
        "import returnn.tf.compat",
        "from returnn.tf.util import basic",
    ],
)
def test_imports_of_tensorflow_code_are_explained(seqloom, monkeypatch, line):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    output = seqloom("check base.config", line, status=1)
    assert line in output
    assert "Remove that import" in output
