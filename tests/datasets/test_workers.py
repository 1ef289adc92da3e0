"""Failures reach the caller at once, and no worker is left behind."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest

from seqloom.errors import DataError
from seqloom_datasets import Batching, EpochBatches, FromListDataset, WorkerError, init_dataset
from seqloom_datasets.workers import in_workers
from tests.datasets.helpers import Stream, numbered


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def all_end(pids):
    deadline = time.monotonic() + 20
    while any(map(is_running, pids)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not any(map(is_running, pids))


@pytest.fixture(autouse=True)
def no_worker_is_left():
    before = set(psutil.Process().children())
    yield
    assert set(psutil.Process().children()) <= before


def failing(fail, known_lengths):
    """A dataset that calls ``fail`` in the middle of reading seq-5."""
    spec = numbered([2] * 9)
    dataset = init_dataset(spec if known_lengths else {"class": "MapDatasetWrapper", "map_dataset": spec["data"]})
    dataset.read_corpus_seq = lambda index: fail() if index == 5 else spec["data"][index]
    return dataset


@pytest.mark.parametrize("num_workers", [0, 1, 3])
@pytest.mark.parametrize("known_lengths", [True, False])
def test_an_exception_keeps_its_type_and_names_the_sequence(known_lengths, num_workers):
    with pytest.raises(ZeroDivisionError, match="seq-5"):
        list(EpochBatches(failing(lambda: 1 / 0, known_lengths), Batching(max_seqs=2), num_workers=num_workers))


@pytest.mark.parametrize("num_workers", [1, 3])
@pytest.mark.parametrize("known_lengths", [True, False])
@pytest.mark.parametrize(
    ("fail", "message"),
    [(lambda: os.kill(os.getpid(), signal.SIGKILL), "killed by SIGKILL"), (lambda: os._exit(3), "status 3")],
)
def test_a_death_names_the_sequence(fail, message, known_lengths, num_workers):
    with pytest.raises(WorkerError, match=f"{message} at sequence 'seq-5'"):
        list(EpochBatches(failing(fail, known_lengths), Batching(max_seqs=2), num_workers=num_workers))


def test_a_stream_names_the_sequence_before():
    dataset = init_dataset({"class": Stream, "seqs": [{"data": np.ones(1)}, "not a dict"]})
    with pytest.raises(DataError, match="after 'seq-0'"):
        list(EpochBatches(dataset, Batching(), num_workers=1))


def test_a_failure_does_not_wait_for_a_slower_worker():
    def produce(index, count):
        if index == 0:
            threading.Event().wait()
        raise KeyError("second")

    with pytest.raises(KeyError, match="second") as caught:
        next(in_workers(produce, 2))
    assert "in produce" in str(caught.value.__cause__)


def test_an_exception_that_cannot_be_pickled_is_described():
    class LocalError(Exception):
        pass

    def produce(index, count):
        raise LocalError("the cause")

    with pytest.raises(WorkerError, match="LocalError: the cause"):
        next(in_workers(produce, 1))


def test_workers_do_not_share_numpys_global_random_stream():
    assert len(set(in_workers(lambda index, count: [np.random.rand()], 3))) == 3


def test_large_arrays_arrive_in_turn_and_writable():
    items = list(in_workers(lambda index, count: (np.full(10**5, i) for i in range(index, 7, count)), 3))
    assert [int(item.sum()) for item in items] == [i * 10**5 for i in range(7)]
    assert all(item.flags.writeable for item in items)


@pytest.mark.parametrize("how", ["close", "drop"])
def test_leaving_early_ends_the_workers(how):
    dataset = init_dataset(
        {"class": "MapDatasetWrapper", "map_dataset": FromListDataset([{"x": np.ones(9999)}] * 9999)}
    )
    before = set(psutil.Process().children(recursive=True))
    batches = EpochBatches(dataset, Batching(max_seqs=1), num_workers=2)
    next(batches)
    workers = [process.pid for process in set(psutil.Process().children(recursive=True)) - before]
    assert len(workers) == 3
    if how == "close":
        batches.close()
    else:
        del batches
    assert all_end(workers)


def test_workers_sit_out_signals_to_the_group_but_not_the_death_of_their_parent():
    script = """if True:
        import itertools, os, signal, sys
        from seqloom_datasets.workers import in_workers
        pids = in_workers(lambda index, count: itertools.repeat(os.getpid()), 2)
        signal.signal(signal.SIGTERM, lambda *_: None)
        print(next(pids), next(pids), flush=True)
        os.killpg(0, signal.SIGTERM)
        print(len(set(itertools.islice(pids, 5000))), flush=True)
        sys.stdin.read()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], start_new_session=True, **pipes) as parent:
        workers = [int(pid) for pid in parent.stdout.readline().split()]
        assert parent.stdout.readline() == b"2\n"
        assert all(map(is_running, workers))
        parent.kill()
    assert all_end(workers)


@pytest.mark.parametrize("num_workers", [1, 2])
def test_numpys_global_random_stream_does_not_repeat_in_the_next_epoch(num_workers):
    class Noise(FromListDataset):
        def __getitem__(self, index):
            return {"data": np.random.rand(1)}

    dataset = init_dataset({"class": "MapDatasetWrapper", "map_dataset": Noise([None] * 2)})
    epochs = [next(EpochBatches(dataset, Batching(), epoch=epoch, num_workers=num_workers)) for epoch in (1, 2)]
    assert len(np.unique([batch.data["data"] for batch in epochs])) == 4
