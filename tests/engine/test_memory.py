"""A long run does not grow."""

from pathlib import Path

import pytest

from tests.engine.launcher import TAGGER

WATCH = """
def dynamic_learning_rate(global_train_step, learning_rate):
    if global_train_step % 500 == 0:
        with open("/proc/self/statm") as status, open("pages", "a") as pages:
            print(global_train_step, status.read().split()[1], file=pages)
    return learning_rate
"""


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs Linux's /proc")
def test_resident_memory_over_5000_steps(launcher, tmp_path):
    (tmp_path / "run.py").write_text(Path(TAGGER).read_text() + WATCH)
    options = {"num_seqs": 1000, "num_epochs": 11, "num_workers": 1, "snapshot_interval_sec": 2, "packing": True}
    launcher.run(tmp_path, options, config="run.py")
    pages = dict(map(int, line.split()) for line in (tmp_path / "pages").read_text().splitlines())
    print(f"resident memory grew by {pages[5500] / pages[500] - 1:.2%}")
    assert pages[5500] < 1.02 * pages[500]
