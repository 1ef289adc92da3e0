"""Options that serve the operation of a run: caches, limits, outside reports and restarts."""

import itertools
import json
import sys
from pathlib import Path
from unittest import mock

import pytest

from seqloom.errors import BackendError, ConfigError
from seqloom_datasets import CachedFile
from seqloom_datasets.file_cache import localize
from seqloom_engine import Engine, RunStopped
from tests.engine.toy import assert_close, sequences, static, stop_at


@pytest.mark.parametrize("reset", [False, True])
def test_cached_memory_is_freed_before_each_pass(toy, monkeypatch, reset):
    events = []
    options = {"dev": static(toy.seqs), "epoch_start": lambda dataset_name: events.append(dataset_name)}
    engine = Engine(toy.config(reset_dev_memory_caches=reset, **options))
    engine.init_training()
    free = engine.trainer.free_cached_memory
    monkeypatch.setattr(engine.trainer, "free_cached_memory", lambda: (free(), events.append("free")))
    engine.train()
    assert events == 2 * (["free", "train", "free", "dev"] if reset else ["train", "dev"])


def test_the_config_sets_up_the_file_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SCRATCH", str(tmp_path))
    first, second = tmp_path / "a", tmp_path / "b"
    first.write_text("a")
    second.write_text("b")
    options = {"cache_directory": "$SCRATCH/cache", "cleanup_disk_usage_wanted_free_ratio": 0}
    try:
        Engine({"file_cache_opts": options})
        copy = Path(localize(CachedFile(first)))
        assert copy.is_relative_to(tmp_path / "cache") and copy.read_text() == "a"
        for days in (1, 0):
            full = {"cleanup_disk_usage_wanted_free_ratio": 1, "cleanup_files_wanted_older_than_days": days}
            Engine({"file_cache_opts": options | full})
            with pytest.warns(UserWarning, match="no room"):
                localize(CachedFile(second))
            assert copy.exists() == bool(days)
    finally:
        Engine({})
    with pytest.raises(ConfigError, match="file_cache_opts cannot have the key 'cache_dir'"):
        Engine({"file_cache_opts": {"cache_dir": "cache"}})


@pytest.mark.parametrize("buckets", [None, [(99, 99)]], ids=["planned at once", "filled one by one"])
@pytest.mark.parametrize(
    ("limits", "bounds"),
    [
        ({"packed_batch_size": 10}, [0, 3, 4, 5, 7, 8]),
        ({"packed_batch_size": {"x": 10}, "batch_size": 12}, [0, 2, 4, 5, 7, 8]),
        ({"packed_batch_size": lambda seq_idx, **_: 23 if seq_idx else 7}, [0, 2, 6, 8]),
    ],
)
def test_packed_batch_size_limits_the_real_frames(toy, buckets, limits, bounds):
    toy.seqs = sequences((5, 2, 3, 1, 12, 4, 6, 1))
    toy.train(num_epochs=1, max_seqs=None, batch_buckets=buckets, batch_bucket_key="x", **limits)
    batches = [toy.seqs[start:end] for start, end in itertools.pairwise(bounds)]
    assert_close(toy.saved(1), toy.by_hand(1, batches=batches)[0])


def test_wandb_gets_the_scores(toy, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", wandb := mock.Mock(__spec__=mock.Mock()))
    toy.train(wandb_opts={"project": "toy"}, dry_run=True)
    toy.train(wandb_opts={"project": "toy"}, num_epochs=1)
    wandb.init.assert_called_once_with(project="toy", resume="allow")
    run = wandb.init.return_value
    assert [call.kwargs["step"] for call in run.log.call_args_list] == [1, 2, 3, 4, 4]
    assert run.log.call_args_list[0].args[0]["step/learning_rate"] == toy.rate
    assert run.log.call_args.args[0] == {"train/sq": pytest.approx(toy.by_hand(1)[1], rel=1e-5)}
    run.finish.assert_called_once_with()
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(ImportError, match="pip install wandb"):
        toy.train(wandb_opts={})


@pytest.mark.parametrize("exits", [True, False])
def test_a_profile_holds_the_active_steps(toy, monkeypatch, exits):
    monkeypatch.chdir(toy.folder)
    if toy.backend != "torch":
        with pytest.raises(BackendError, match="does not support torch_profile"):
            toy.train(torch_profile=True)
        return
    with pytest.raises(ConfigError, match="torch_profile cannot have the key 'once'"):
        toy.train(torch_profile={"once": True})
    schedule = {"wait": 2, "warmup": 1, "active": 2}
    engine = toy.train(torch_profile={"schedule": schedule, "exit_after_profile": exits, "with_stack": False})
    names = {event["name"] for event in json.loads(Path("torch_profile.json").read_text())["traceEvents"]}
    assert {name for name in names if name.startswith("ProfilerStep")} == {"ProfilerStep#3", "ProfilerStep#4"}
    assert "aten::mul" in names
    assert (engine.step, toy.path(2).exists()) == ((5, False) if exits else (8, True))


@pytest.mark.parametrize("epoch", [1, 2])
def test_a_signal_after_an_epochs_last_batch_stops_the_run(toy, epoch):
    with pytest.raises(RunStopped):
        toy.train(**stop_at(4 * epoch))
    assert_close(toy.saved(epoch), toy.by_hand(epoch)[0])
    toy.train()
    assert_close(toy.saved(2), toy.by_hand(2)[0])
