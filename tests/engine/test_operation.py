"""Options that serve the operation of a run: caches, limits, outside reports and restarts."""

import pytest

from seqloom_engine import Engine
from tests.engine.toy import static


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
