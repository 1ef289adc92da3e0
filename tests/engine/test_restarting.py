"""The manager of use_train_proc_manager, with a child that plays a training and so starts quickly."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from seqloom_engine import RunStopped
from seqloom_engine.cli import main
from seqloom_engine.restarting import _saved_progress, train_with_restarts
from tests.engine.toy import stop_at

CHILD = """
import os, pathlib, signal, sys, time
starts = pathlib.Path("starts")
starts.write_text(starts.read_text() + "x")
def save(epoch):
    pathlib.Path(f"net.{epoch:03d}.pt").touch()
exec(sys.argv[len(starts.read_text())])
"""
KILL = "os.kill(os.getpid(), signal.SIGKILL)"
ON_SIGNAL = "signal.signal(signal.SIGUSR1, lambda *_: sys.exit(3)); os.kill(os.getppid(), signal.SIGUSR1)"


@pytest.mark.parametrize(
    ("lives", "status"),
    [
        ([f"save(1); {KILL}", "save(2); sys.exit(1)", "pass"], 0),
        (["save(1); sys.exit(1)", KILL], 128 + signal.SIGKILL),
        (["sys.exit(1)"], 1),
        (["save(1); sys.exit(75)"], 75),
        ([f"save(1); {ON_SIGNAL}; time.sleep(30)"], 3),
    ],
)
def test_only_a_crash_after_progress_is_followed_by_a_restart(tmp_path, monkeypatch, lives, status):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    Path("child.py").write_text(CHILD)
    Path("starts").touch()
    assert train_with_restarts(["child", *lives], "net") == status
    assert len(Path("starts").read_text()) == len(lives)


def test_a_snapshot_is_progress(toy):
    with pytest.raises(RunStopped):
        toy.train(**stop_at(6))
    assert _saved_progress(str(toy.folder / "net")) == (1, 6)
    shutil.rmtree(toy.folder / "net.resume")
    assert _saved_progress(str(toy.folder / "net")) == (1, 0)


def test_the_command_runs_itself_as_the_child(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("run.py").write_text(
        f"""
import os, pathlib
model, use_train_proc_manager = "net", True
if os.getpid() != {os.getpid()}:
    is_second = os.path.exists("net.001.pt")
    pathlib.Path("net.001.pt").touch()
    os._exit(status if is_second else 1)
"""
    )
    with pytest.raises(SystemExit) as stop:
        main(["train", "run.py", "++status", "7"])
    assert stop.value.code == 7
