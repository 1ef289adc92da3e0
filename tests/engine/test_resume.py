"""A run that is stopped, killed or short of disk space goes on to the very same weights."""

import os
import random
import signal
import time

import numpy as np
import pytest

from seqloom.errors import CheckpointError
from seqloom_engine import Engine, RunStopped
from seqloom_engine.rates.file import read_rate_file
from seqloom_engine.storage.formats import read_weights
from seqloom_engine.storage.lock import AlreadyTrainingError
from tests.engine.launcher import computed_batches
from tests.engine.toy import assert_close, static, stop_at

STOPPED, KILLED = 75, -signal.SIGKILL


def outcome(folder, epoch=3):
    """The final weights as bytes, and the rates and scores of all epochs."""
    (path,) = (path for path in folder.glob(f"net.{epoch:03d}.*") if len(path.suffixes) == 2)
    weights = {name: array.tobytes() for name, array in read_weights(path).arrays.items()}
    return weights, {e: (d.learning_rate, d.scores) for e, d in read_rate_file(folder / "net.learning_rates").items()}


def test_after_a_signal_no_batch_is_computed_twice(launcher, tmp_path):
    launcher.run(tmp_path / "whole")
    rng, folder = random.Random(1), tmp_path / "stopped"
    stops = [("SIGTERM", "train_step", rng.randint(1, 6)), ("SIGINT", "train_step", rng.randint(1, 6))]
    stops += [("SIGUSR1", "fsync", rng.randint(2, 6)), ("SIGTERM", "eval_step", 2), ("SIGTERM", "train_step", 17)]
    for send, at, nth in stops:
        output = launcher.run(folder, {"num_workers": rng.randint(0, 3)}, send=send, at=at, nth=nth, expect=STOPPED)
        assert f"Stopped by {send}" in output
    launcher.run(folder, {"num_workers": 2})
    assert outcome(folder) == outcome(tmp_path / "whole")
    assert computed_batches(folder) == computed_batches(tmp_path / "whole")
    assert {path.name for path in folder.iterdir()} == {path.name for path in (tmp_path / "whole").iterdir()}


@pytest.mark.parametrize("save_interval", [1, 3])
def test_kills_between_batches_and_within_saving(launcher, tmp_path, save_interval):
    launcher.run(tmp_path / "whole", {"save_interval": save_interval})
    rng, folder = random.Random(save_interval), tmp_path / "killed"
    kills = [("train_step", 5), ("fsync", rng.randint(9, 16)), ("fsync", rng.randint(9, 16)), ("eval_step", 2)]
    for at, nth in [*kills, ("train_step", rng.randint(2, 12))]:
        options = {"num_workers": rng.randint(0, 2), "snapshot_interval_sec": 0, "save_interval": save_interval}
        launcher.run(folder, options, send="SIGKILL", at=at, nth=nth, expect=KILLED)
    launcher.run(folder, {"save_interval": save_interval})
    assert outcome(folder) == outcome(tmp_path / "whole")
    assert len(computed_batches(folder)) <= len(computed_batches(tmp_path / "whole")) + 5


def test_a_kill_at_every_stage_of_an_epochs_end(launcher, tmp_path):
    options = {"num_epochs": 2, "num_seqs": 7}
    launcher.run(tmp_path / "whole", options)
    for nth in (1, 3, 5, 7):  # The rate file, the optimizer, the weights, and the rate file again.
        launcher.run(tmp_path / str(nth), options, send="SIGKILL", at="fsync", nth=nth, expect=KILLED)
        launcher.run(tmp_path / str(nth), options)
        assert outcome(tmp_path / str(nth), 2) == outcome(tmp_path / "whole", 2)


@pytest.mark.slow
def test_a_hundred_kills_at_any_moment(launcher, tmp_path):
    options = {"num_epochs": 10**6, "cleanup_old_models": True, "min_learning_rate": 0.002}
    rng, folder = random.Random(0), tmp_path / "killed"
    for _ in range(100):
        goal = len(computed_batches(folder)) + rng.randint(1, 8)
        (pid,) = launcher.start(folder, options | {"num_workers": rng.randint(0, 2), "snapshot_interval_sec": 0.01})
        give_up = time.monotonic() + 60
        while len(computed_batches(folder)) < goal:
            assert time.monotonic() < give_up, (folder / "output").read_text()
            time.sleep(0.005)
        time.sleep(rng.uniform(0, 0.03))
        os.kill(pid, signal.SIGKILL)
        assert launcher.wait() == [KILLED]
    last = options["num_epochs"] = max(read_rate_file(folder / "net.learning_rates")) + 2
    launcher.run(folder, options)
    launcher.run(tmp_path / "whole", options)
    print(f"survived 100 kills in {last} epochs")
    assert outcome(folder, last) == outcome(tmp_path / "whole", last)


def test_a_full_disk_keeps_the_last_checkpoint(launcher, tmp_path):
    options, folder = {"width": 2000}, tmp_path / "full"
    launcher.run(tmp_path / "whole", options)
    launcher.run(folder, options | {"num_epochs": 1})
    before = {path: path.read_bytes() for path in folder.glob("net.0*")}
    output = launcher.run(folder, options | {"snapshot_interval_sec": 0}, max_file_size=30_000, expect=1)
    assert "tries again later" in output
    assert "WriteError: Cannot write net.002.opt" in output and "File too large" in output
    assert {path: path.read_bytes() for path in folder.glob("net.0*")} == before
    launcher.run(folder, options)
    assert outcome(folder) == outcome(tmp_path / "whole")


def test_a_second_training_is_refused_while_the_first_runs(launcher, toy):
    (pid,) = launcher.start(toy.folder, {"num_epochs": 10**6, "save_interval": 10**6})
    try:
        give_up = time.monotonic() + 60
        while not computed_batches(toy.folder) and time.monotonic() < give_up:
            time.sleep(0.01)
        with pytest.raises(AlreadyTrainingError, match=f"process {pid} on"):
            toy.train()
        assert len(toy.forward(allow_random_model_init=True).outputs) == 7
    finally:
        os.kill(pid, signal.SIGKILL)
        launcher.wait()
    (toy.folder / "net.learning_rates").unlink(missing_ok=True)
    toy.train()
    assert_close(toy.saved(2), toy.by_hand()[0])


def test_a_second_training_in_the_same_process_is_refused(toy):
    with pytest.raises(AlreadyTrainingError, match="in this process"):
        toy.train(epoch_end=lambda: toy.train())


def cut_short(path):
    path.write_bytes(path.read_bytes()[:100])


def flip_a_bit(path, values):
    content = bytearray(path.read_bytes())
    content[content.index(values.tobytes())] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("kind", ["", ".opt"])
@pytest.mark.parametrize("damage", [cut_short, os.remove, lambda path: path.write_bytes(b"")])
def test_an_epoch_with_a_damaged_file_is_trained_again(toy, capsys, kind, damage):
    toy.train()
    damage(toy.path(2, kind))
    before = {path.name: path.read_bytes() for path in toy.folder.glob("net.002.*")}
    toy.train(num_epochs=3)
    assert f"Warning: {toy.path(2, kind)} is damaged" in capsys.readouterr().out
    assert_close(toy.saved(3), toy.by_hand(3)[0])
    assert {path.stem: path.read_bytes() for path in toy.folder.glob("*.old1")} == before


def test_one_wrong_bit_is_noticed(toy, capsys):
    toy.train()
    flip_a_bit(toy.path(2), read_weights(toy.path(2)).arrays["weight"])
    with pytest.raises(CheckpointError, match=r"net\.002.* is damaged"):
        toy.forward()
    toy.train()
    assert "Epoch 2 is trained again" in capsys.readouterr().out


def test_from_python_a_stop_is_an_exception_and_the_handlers_come_back(toy):
    before = signal.getsignal(signal.SIGTERM)
    with pytest.raises(RunStopped) as stop:
        toy.train(**stop_at(6))
    assert stop.value.code == STOPPED and signal.getsignal(signal.SIGTERM) == before
    assert_close(toy.train().history[2].scores["train_loss_sq"], toy.by_hand()[1])
    assert_close(toy.saved(2), toy.by_hand()[0])


def test_an_engine_that_has_stopped_can_train_on(toy):
    def epoch_end(epoch):
        if epoch == 1:
            signal.raise_signal(signal.SIGUSR1)

    engine = Engine(toy.config(epoch_end=epoch_end))
    with pytest.raises(RunStopped):
        engine.train()
    engine.train()
    assert_close(toy.saved(2), toy.by_hand()[0])


def test_fewer_epochs_do_not_throw_a_training_away(toy):
    toy.train(num_epochs=4)
    before = {path.name: path.read_bytes() for path in toy.folder.iterdir()}
    with pytest.raises(CheckpointError, match=r"has reached epoch 4, but num_epochs is 2, and .*net\.002\.opt"):
        toy.train(num_epochs=2)
    assert {path.name: path.read_bytes() for path in toy.folder.iterdir()} == before


def test_only_training_renames_files(toy):
    toy.train()
    toy.path(2, ".opt").unlink()
    Engine(toy.config()).init_training()
    assert toy.path(2).exists()


def test_a_snapshot_is_not_used_with_other_batches(toy, capsys):
    with pytest.raises(RunStopped):
        toy.train(**stop_at(2))
    toy.train(max_seqs=4)
    assert "max_seqs was 2 then" in capsys.readouterr().out
    assert_close(toy.saved(2), toy.by_hand(batches=[toy.seqs[:4], toy.seqs[4:]])[0])
    assert (toy.folder / "net.resume.old1" / "state.json").exists()


def test_a_snapshot_survives_a_run_with_fewer_epochs(toy, capsys):
    with pytest.raises(RunStopped):
        toy.train(**stop_at(6))
    toy.train(num_epochs=1)
    toy.train()
    assert "Epoch 2 goes on after its first 2 batches" in capsys.readouterr().out


@pytest.mark.parametrize("pattern", ["state.json", "*.opt.*", "*.rank0.*"])
def test_a_damaged_snapshot_costs_only_its_epoch(toy, capsys, pattern):
    with pytest.raises(RunStopped):
        toy.train(**stop_at(6))
    (path,) = (toy.folder / "net.resume").glob(pattern)
    cut_short(path)
    toy.train()
    assert f"{path} is damaged" in capsys.readouterr().out
    assert_close(toy.saved(2), toy.by_hand()[0])


def test_the_run_stops_before_the_jobs_time_limit(toy, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_END_TIME", str(int(time.time()) + 60))
    with pytest.raises(RunStopped):
        toy.train(stop_for_resubmission_when_low_time_left=True)
    toy.train()
    assert_close(toy.saved(2), toy.by_hand()[0])


def test_a_missing_evaluation_is_made_up_and_a_finished_run_does_nothing(toy):
    toy.train()
    passes = []
    options = {"dev": static(toy.seqs), "epoch_start": lambda epoch, dataset_name: passes.append((epoch, dataset_name))}
    for _ in range(2):
        assert "dev_loss_sq" in toy.train(**options).history[2].scores
    assert passes == [(2, "dev")]


def test_python_random_numbers_in_a_step_resume_too(toy):
    def train_step(model, extern_data):
        (model(extern_data["x"]) * (random.random() + np.random.rand())).mark_as_loss("y")

    options = {"train_step": train_step, "trace": False}
    whole = toy.train(model=None, **options).trainer.get_weights()
    with pytest.raises(RunStopped):
        toy.train(**stop_at(3), **options)
    assert_close(toy.train(**options).trainer.get_weights()["weight"], whole["weight"])
