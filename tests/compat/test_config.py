"""``returnn.config``, and what ``behavior_version`` and the ``rf_*`` options switch."""

import io
import math
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from returnn._behavior import choice
from returnn._engine_config import EngineConfig
from returnn.config import Config, get_global_config, global_config_ctx
from returnn.util.basic import BehaviorVersion, NumbersDict
from seqloom.errors import ConfigError
from seqloom.switches import MASKING_OPS, Switches, get_switches
from seqloom.training import TrainerOptions, UpdateRule
from seqloom_datasets import Batching
from seqloom_engine import load_config
from seqloom_engine.config import conversions
from seqloom_engine.config.parsing import parse_options


@pytest.fixture(autouse=True)
def unset_version(monkeypatch):
    monkeypatch.setattr(choice, "fixed", None)
    monkeypatch.setattr(choice, "minimum", 16)


def loaded(text):
    config = Config()
    config.load_file(io.StringIO(text))
    return config


def test_typed_entries():
    config = Config({"list": [1, 2], "none": None, "flag": True, "rate": 1.5})
    assert [config.value(key, "default") for key in ("list", "none", "flag", "absent")] == [
        "1,2",
        "default",
        "True",
        "default",
    ]
    assert (config.int("list", 7, index=1), config.int("none", 7), config.int("absent", 7)) == (2, None, 7)
    assert (config.list("rate"), config.list("none"), config.typed_value("list", index=0)) == ([1.5], [], 1)
    assert config.is_true("list") and config.has("none") and not config.is_true("absent")
    with pytest.raises(ConfigError, match="rate must be of type int"):
        config.int("rate", 0)


def test_key_value_lines_are_untyped():
    config = loaded("# comment\r\nsizes 1, 2  # more\r\n\r\nflag false\r\n")
    assert config.dict == {"sizes": ["1", "2"], "flag": ["false"]}
    assert (config.int_list("sizes"), config.float("sizes", 0), config.bool("flag", True)) == ([1, 2], 1.0, False)
    assert (config.typed_value("sizes"), config.opt_typed_value("sizes"), config.is_typed("sizes")) == (
        None,
        "1,2",
        False,
    )
    with pytest.raises(ConfigError, match="line 1, is not `key value`"):
        loaded("size = (\n")


def test_the_globals_of_a_python_file_are_the_config():
    config = loaded("#!rnn.py\nfrom returnn.config import *\nsize = 1\nown = get_global_config()\ndef f(): return size")
    config.set("size", 2)
    assert config.typed_value("f")() == 2 and config.typed_value("own") is config.typed_value("config") is config
    assert config.typed_value("f").__module__ == "__returnn_config__"
    assert loaded('{"size": 3}').int("size", 0) == 3


@pytest.mark.parametrize("text", ["size 3", "size = 3", '{ // why\n"size": /* not 2 */ 3}'])
def test_a_byte_order_mark_and_crlf_change_nothing(text, tmp_path):
    text = "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n"
    (tmp_path / "run.config").write_bytes(text.encode())
    by_name = Config()
    by_name.load_file(tmp_path / "run.config")
    assert by_name.int("size", 0) == loaded(text).int("size", 0) == 3


def test_a_fault_in_json_is_located_in_the_file_with_its_comments():
    with pytest.raises(ConfigError, match="line 3 column 13"):
        loaded('{/* one\ntwo */\n/**/ "size" 3}')


def test_the_global_config():
    with pytest.raises(ConfigError, match="no global config"):
        get_global_config()
    with global_config_ctx(config := Config()):
        assert get_global_config() is config
    assert get_global_config(raise_exception=False) is None
    assert get_global_config(return_empty_if_none=True).typed_dict == {}


def switches(**entries):
    with global_config_ctx(Config(entries)):
        return get_switches()


def test_each_version_changes_its_switch():
    changes = {}
    for version in range(17, 39):
        old, new = (asdict(switches(behavior_version=v)) for v in (version - 1, version))
        changes |= {name: version for name in new if new[name] != old[name]}
    assert changes == {
        "att_dropout_broadcast": 19,
        "decoder_ties_embedding": 20,
        "pad_each_sequence": 21,
        "strict_tensor_bool": 22,
        "masked_ops": 23,
        "consistent_same_padding": 24,
        "scatter_masking": 25,
        "module_output_keeps_dtype": 27,
        "specaugment_masks_per_sequence": 28,
        "conformer_norm_masking": 29,
        "moments_in_float32": 32,
        "moments_unmasked_mean": 34,
    }
    assert switches(behavior_version=38) == Switches() and switches() == switches(behavior_version=16)


def test_options_override_in_both_directions():
    assert switches(rf_use_mask=True, rf_use_mask_pool=False).masked_ops == MASKING_OPS - {"pool"}
    assert not switches(behavior_version=38, rf_moments_float32=False).moments_in_float32
    assert switches(behavior_version=38, rf_dropout_broadcast=True).att_dropout_broadcast
    assert not switches(rf_dropout_broadcast=True, rf_att_dropout_broadcast=False).att_dropout_broadcast


def test_switches_follow_the_live_config_and_the_version_that_is_set():
    with global_config_ctx(config := loaded("rf_use_mask_conv true")):
        assert get_switches().masked_ops == {"conv"}
        config.typed_dict["rf_use_mask_conv"] = False
        assert not get_switches().masked_ops
        BehaviorVersion.set_min_behavior_version(21)
        assert get_switches().pad_each_sequence and not get_switches().strict_tensor_bool
        BehaviorVersion.set(22)
        assert get_switches().strict_tensor_bool and BehaviorVersion.get() == 22
    with pytest.raises(ConfigError, match="has set it to 22"):
        BehaviorVersion.set(23)
    with pytest.raises(ConfigError, match="at least 24"):
        BehaviorVersion.set_min_behavior_version(24)


@pytest.mark.parametrize(
    "text", ["behavior_version = 24", "import returnn.frontend", "globals()['behavior_version'] = 24"]
)
def test_a_returnn_config_gets_returnns_defaults_from_any_command(tmp_path, monkeypatch, text):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "run.config").write_text(f"{text}\nmodel = 'net'\ntorch_amp = 'bfloat16'\ntorch_distributed = {{}}")
    config = load_config(tmp_path / "run.config", {"num_epochs": "7"})
    options = parse_options(config.entries())
    assert (options.backend, options.learning_rate, options.num_workers, options.num_epochs) == ("torch", 1, 1, 7)
    assert options.grad_scaler and options.learning_rate_file is None
    assert (options.distributed.joint_batch, options.distributed.dataset_distribution) == (False, "random_seed_offset")
    with config.activated():
        assert get_global_config().value("model", None) == "net" and not get_switches().scatter_masking


def test_a_returnn_config_may_use_the_names_of_native_options_for_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    text = "import trace\nfrom returnn.util import NumbersDict\ndistributed = True\n"
    text += "batch_size = NumbersDict({'a': 1 + distributed})"
    (tmp_path / "run.config").write_text(text)
    options = parse_options(load_config(tmp_path / "run.config").entries())
    assert (options.trace, options.distributed, options.batch_size) == (True, False, {"a": 2})


def anything(**keywords):
    return 1


AS_CONFIGS_WRITE_THEM = {
    "accum_grad_multiple_step": [anything],
    "backend": ["tensorflow-net-dict"],
    "batch_size": [0, -1, 1e4, np.int64(5), sys.maxsize, {"data": 5, "classes": None}, NumbersDict(5), anything],
    "chunking": ["0", "", 0, "50:25", (50, 25), ({"data": 4}, {"data": 2}), (NumbersDict({"data": 4}), NumbersDict(2))],
    "cleanup_old_models": [True, {}, {"keep": range(0, 99, 10), "keep_best_n": 0}, {"keep": {1, 2}, "keep_last_n": 1}],
    "device": ["gpu", "cuda:0"],
    "grad_clip": [0],
    "grad_scaler": [None, {}, {"init_scale": 2**10, "enabled": True}],
    "gradient_clip": [0, 5.0],
    "learning_rate_control_error_measure": ["dev_loss_ce", ["dev_loss_ce", "dev_loss_ctc"]],
    "learning_rates": [[], np.linspace(0, 1, 3), list(np.linspace(0, 1, 3)), {np.int64(1): np.float32(0.1)}],
    "load": ["", Path("net.003")],
    "load_epoch": [-1, 0],
    "log": ["log", ["./returnn.log", Path("other")]],
    "log_grad_norm": [True, 2.0, math.inf],
    "log_verbosity": [0, 5, [3, 5]],
    "max_seq_length": [0, sys.maxsize, {}, {"data": 19.5 * 16000}],
    "max_seqs": [-1, math.inf, anything],
    "newbob_learning_rate_decay": [0.9, math.sqrt],
    "optimizer": [
        {"class": "adamw", "epsilon": 1e-16, "weight_decay": 1e-6, "weight_decay_modules_blacklist": ["rf.Embedding"]},
        {"class": anything, "param_groups_custom": anything},
    ],
    "packing": [{"gap": 1}],
    "preload_from_files": [
        {"a": {"filename": Path("a.pt"), "init_for_train": "always", "checkpoint_key": None, "ignore_params": {"b"}}},
        {"a": {"filename": None, "pattern": "lm.*", "init_for_train": True, "ignore_params_prefixes": ("b",)}},
    ],
    "start_epoch": ["auto", 1],
    "torch_amp": ["bfloat16", {"dtype": "float16", "grad_scaler": None}],
    "torch_dataloader_opts": [{}, {"num_workers": 1, "pin_memory": True}],
    "torch_distributed": [{"reduce_type": "param", "param_sync_step": 100, "sync_on_cpu": True, "options": {}}],
}


@pytest.mark.parametrize("name", AS_CONFIGS_WRITE_THEM)
def test_the_schema_takes_values_as_returnn_configs_write_them(name):
    for value in AS_CONFIGS_WRITE_THEM[name]:
        options = parse_options(EngineConfig({"optimizer": {"class": "adam"}, name: value}).entries())
        assert isinstance(conversions.update_rule(options), UpdateRule)
        assert isinstance(conversions.trainer_options(options), TrainerOptions)
        assert isinstance(conversions.batching_rules(options, "train"), Batching)
        assert (conversions.distribution(options) is not None) == (name == "torch_distributed")


def test_only_a_value_of_the_option_makes_packing_an_option():
    assert (switches(packing={"gap": 1}).packing, switches(packing=False).packing) == ("auto", False)


def test_the_frontend_does_not_import_the_engine():
    script = "import sys, returnn.frontend, returnn.config, returnn.util.basic; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "seqloom" in modules and "seqloom_engine" not in modules
