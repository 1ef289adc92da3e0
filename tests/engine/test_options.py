"""The schema of the options: what it takes and refuses, and ``seqloom options``."""

import re
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

from seqloom.errors import ConfigError
from seqloom_engine import Engine
from seqloom_engine.config.conversions import batching_rules
from seqloom_engine.config.options import Options
from seqloom_engine.config.parsing import parse_options
from seqloom_engine.config.schema import declarations
from tests.engine.toy import assert_close


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"num_epochs": "ten"}, "num_epochs must be an integer, not 'ten'"),
        ({"num_epochs": 1.5}, "num_epochs must be an integer"),
        ({"save_interval": 0}, "save_interval must be at least 1"),
        ({"train_step": 3}, "train_step must be a function"),
        ({"learning_rates": 0.1}, "learning_rates must be a list or a dict"),
        ({"learning_rates": [0.1, -1]}, r"learning_rates\[1\] must be at least 0, not -1"),
        ({"learning_rates": {"first": 0.1}}, "Each key of learning_rates must be an integer, not 'first'"),
        ({"learning_rate": float("nan")}, "learning_rate must be at least 0, not nan"),
        ({"dry_run": 2}, "dry_run must be True or False, not 2"),
        ({"model": True}, "model must be a string, not True"),
        ({"log": ["a", None]}, r"log\[1\] must be a string, not None"),
        ({"batch_size": {"data": "many"}}, r"batch_size\['data'\] must be a number"),
        ({"learning_rate_control": "newbobb"}, "not 'newbobb'. Did you mean 'newbob'"),
        ({"torch_amp": "int8"}, 'mixed_precision must be "bfloat16" or "float16"'),
        ({"compile": "yes"}, "compile must be True, False or a dict"),
        ({"compile": {"mode": 1}}, "cannot have the key 'mode'. It takes max_compilations, backend, cuda_graphs"),
        ({"cleanup_old_models": {"keep_last": 1}}, "cannot have the key 'keep_last'. Did you mean 'keep_last_n'"),
        ({"grad_scaler": {"backoff_factor": 1.5}}, r"grad_scaler\['backoff_factor'\] must be at most 1"),
        ({"optimizer": {"weight_decay": 0.1}}, "optimizer lacks the key 'class'"),
        ({"preload_from_files": {"lm": {"prefix": "lm."}}}, r"preload_from_files\['lm'\] lacks the key 'filename'"),
        ({"torch_dataloader_opts": 4}, "torch_dataloader_opts must be a dict"),
        ({"epoch_end": lambda model, batch: 0}, "needs the argument 'batch', but it can have only epoch, step, model"),
        ({"online_shuffle_batches": {"buffer_size": None}}, "lacks the key 'buffer_size'"),
        ({"load_model_post_hooks": [lambda net: 0]}, r"load_model_post_hooks\[0\] needs the argument 'net'"),
        ({"gradient_clip_avg_norm": 1.0}, "Use gradient_clip_global_norm"),
        ({"torch_batching": lambda dataset, train: dataset}, "torch_batching is not supported. Use batch_buckets"),
    ],
)
def test_a_wrong_value_is_named(entries, message):
    with pytest.raises(ConfigError, match=message):
        Engine(entries)


def test_values_are_taken_for_what_they_mean():
    entries = {
        "num_epochs": 1e2,
        "model": Path("net"),
        "learning_rates": np.ones(2),
        "dry_run": 1,
        "start_epoch": "auto",
    }
    assert parse_options(entries) == Options(num_epochs=100, model="net", learning_rates=[1, 1], dry_run=True)


def test_options_named_after_torch_hold_on_every_backend():
    entries = {"torch_amp": "float16", "torch_dataloader_opts": {"num_workers": 3}, "torch_distributed": {}}
    assert parse_options(entries) == parse_options(
        {"mixed_precision": "float16", "grad_scaler": True, "num_workers": 3, "distributed": True}
    )
    assert parse_options(entries).grad_scaler.init_scale == 2**16


def test_none_is_the_default_and_each_default_is_valid():
    defaults = {each.name: each.default for each in declarations(Options)}
    assert parse_options(dict.fromkeys(defaults)) == Options()
    parsed = parse_options(defaults)
    assert all(getattr(parsed, name) == (list(x) if x == () else x) for name, x in defaults.items())


def test_keys_keep_none_only_where_it_has_a_meaning():
    entry = {"filename": None, "checkpoint_key": None, "prefix": None}
    parsed = parse_options({"preload_from_files": {"a": entry}}).preload_from_files["a"]
    assert (parsed.filename, parsed.checkpoint_key, parsed.prefix) == (None, None, "")


def test_the_optimizer_keeps_its_other_keys():
    entry = {"class": "adamw", "weight_decay": 0.1, "betas": (0.8, 0.9)}
    assert parse_options({"optimizer": entry}).optimizer.as_dict() == entry


def test_the_batching_of_one_dataset_can_be_replaced():
    options = parse_options({"max_seqs": 4, "batching_by_dataset": {"dev": {"max_seqs": 1}, "eval": {"max_seq": 1}}})
    assert [batching_rules(options, name).max_seqs for name in ("train", "dev")] == [4, 1]
    with pytest.raises(ConfigError, match="Did you mean 'max_seqs'"):
        batching_rules(options, "eval")


@pytest.mark.parametrize("nothing", [-1, {"x": None, "y": 0}])
def test_a_limit_of_none_or_below_one_is_no_limit(toy, nothing):
    limits = dict.fromkeys(("batch_size", "packed_batch_size", "max_seq_length", "min_seq_length"), nothing)
    toy.train(**limits)
    assert_close(toy.saved(2), toy.by_hand()[0])
    assert len(toy.forward(**limits).outputs) == len(toy.seqs)
    with pytest.raises(ConfigError, match="lacks batch_size"):
        toy.forward(max_seqs=-2, packed_batch_size=nothing)


def listed(output):
    return re.findall(r"^(\w+) = ", output, re.MULTILINE)


def test_the_command_lists_every_option_once_as_plain_text(seqloom):
    output = seqloom("options")
    assert sorted(listed(output)) == sorted(each.name for each in fields(Options))
    assert "](" not in output and "`" not in output and max(map(len, output.splitlines())) <= 100


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("batch_size", ["batch_size"]),
        ("NEWBOB_multi", ["newbob_multi_num_epochs", "newbob_multi_update_interval"]),
        ("torch_amp", ["mixed_precision"]),
        ("keep_best", ["cleanup_old_models"]),
    ],
)
def test_the_command_finds_an_option_by_its_name_an_alias_or_a_key(seqloom, query, names):
    assert listed(seqloom("options", query)) == names


def test_the_command_explains_an_entry_or_its_absence(seqloom):
    text = " ".join(seqloom("options", "save_interval").split())
    assert text.startswith("save_interval = 1 ") and text.endswith("It takes an integer (at least 1).")
    assert "Use gradient_clip." in seqloom("options", "grad_clip")
    assert "Did you mean 'num_epochs'?" in seqloom("options", "num_epoks", status=1)
