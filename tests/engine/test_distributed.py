"""Two real processes on 127.0.0.1."""

import signal

import numpy as np
import pytest

from seqloom_engine.rates.file import read_rate_file
from seqloom_engine.storage.formats import read_weights
from tests.engine.launcher import computed_batches
from tests.engine.test_resume import STOPPED, outcome


@pytest.fixture(params=["grad", "shard", "param"])
def reduce_type(request, training_backend):
    if request.param != "grad" and training_backend != "torch":
        pytest.skip(f"only torch has the reduce_type {request.param}")
    return request.param


def final_weights(folder):
    (path,) = (path for path in folder.glob("net.003.*") if len(path.suffixes) == 2)
    return read_weights(path).arrays


def test_two_processes_give_the_weights_of_one_with_the_joint_batch(launcher, tmp_path, reduce_type):
    # With 25 sequences, the last batch is on one rank only.
    options = {"noisy": False, "accum_grad_multiple_step": 1}
    if reduce_type == "param":  # Averaging after each update equals averaging the gradients only for plain SGD.
        options |= {"optimizer": {"class": "sgd"}, "gradient_clip_global_norm": 0, "num_seqs": 24, "max_seqs": 1}
        one = options | {"accum_grad_multiple_step": 2, "learning_rate": 0.01, "dynamic_learning_rate": None}
        options["dynamic_learning_rate"] = None
    else:
        one = options | {"max_seqs": 4}
    launcher.run(tmp_path / "one", one)
    launcher.run(tmp_path / "two", options | {"distributed": {"reduce_type": reduce_type}}, ranks=2)

    expected, actual = final_weights(tmp_path / "one"), final_weights(tmp_path / "two")
    assert expected.keys() == actual.keys()
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], rtol=0, atol=1e-5, err_msg=name)
    scores = [read_rate_file(tmp_path / run / "net.learning_rates")[3].scores for run in ("one", "two")]
    assert scores[1] == pytest.approx(scores[0], abs=1e-5)
    evaluated = [
        tag for line in computed_batches(tmp_path / "two") if "eval_step 3" in line for tag in line.split()[2:]
    ]
    assert sorted(evaluated) == [f"seq-{i}" for i in range(7)]


def test_two_processes_resume_exactly(launcher, tmp_path, reduce_type):
    options, folder = (
        {"distributed": {"reduce_type": reduce_type, "param_sync_step": 3}, "max_seqs": 1},
        tmp_path / "cut",
    )
    options |= {"gradient_noise": 0.01, "log_grad_norm": True, "grad_scaler": {"growth_interval": 2}}
    launcher.run(tmp_path / "whole", options, ranks=2)
    for at, nth, rank in (("train_step", 5, 1), ("eval_step", 1, 0), ("train_step", 7, 0)):
        launcher.run(folder, options, ranks=2, send="SIGTERM", at=at, nth=nth, on_rank=rank, expect=STOPPED)
    launcher.run(folder, options | {"num_epochs": 2}, ranks=2)
    launcher.run(folder, options, ranks=2)
    assert outcome(folder) == outcome(tmp_path / "whole")
    assert sorted(computed_batches(folder)) == sorted(computed_batches(tmp_path / "whole"))


def test_a_rank_without_any_data_does_not_hang(launcher, tmp_path):
    options = {"noisy": False, "num_seqs": 1, "accum_grad_multiple_step": 1}
    launcher.run(tmp_path / "one", options)
    launcher.run(tmp_path / "two", options, ranks=2)
    expected, actual = (final_weights(tmp_path / run)["out.weight"] for run in ("one", "two"))
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_seq_length": 1}, "no sequence for any rank after filtering with max_seq_length=1."),
        ({"num_seqs": 1, "distributed": {"joint_batch": False}}, "no sequence for rank 1."),
    ],
)
def test_an_empty_epoch_ends_all_ranks(launcher, tmp_path, options, message):
    assert launcher.run(tmp_path, options, ranks=2, expect=1).count(message) == 2


def test_the_death_of_one_rank_ends_the_other(launcher, tmp_path):
    launcher.start(tmp_path, ranks=2, send="SIGKILL", at="train_step", nth=4, on_rank=1)
    survivor, victim = launcher.wait()
    assert victim == -signal.SIGKILL
    assert survivor not in (0, -signal.SIGALRM)


def test_a_snapshot_of_two_processes_is_not_used_by_one(launcher, tmp_path):
    launcher.run(tmp_path, ranks=2, send="SIGTERM", at="train_step", nth=2, expect=STOPPED)
    assert "the number of processes was 2 then" in launcher.run(tmp_path)
