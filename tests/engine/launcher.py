"""Runs ``seqloom`` command lines in real processes, which are forked from one that has imported the framework."""

import gc
import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import traceback
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

PATIENCE = 120  # A run that makes no progress for so many seconds is ended, and fails its test.
ROOT = Path(__file__).parents[2]
TAGGER = str(Path(__file__).parent / "configs" / "tagger.py")

LOOPBACK_ONLY = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
"""Runs a command in a network that has only 127.0.0.1, because TensorFlow's server cannot be bound to one address."""


class Launcher:
    def __init__(self, backend):
        self.backend = backend
        env = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}
        self._isolated = backend == "tensorflow" and _can_isolate()
        command = [*(LOOPBACK_ONLY if self._isolated else ()), sys.executable, "-m", __name__, backend]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._server = subprocess.Popen(command, cwd=ROOT, env=env, **pipes)

    def start(self, folder, options=None, *, ranks=1, config=TAGGER, **faults):
        """Start a training in ``folder``, and return the process ids. See ``_run`` for the faults."""
        folder.mkdir(exist_ok=True)
        overrides = {"backend": self.backend, **({"distributed": {}} if ranks > 1 else {}), **(options or {})}
        argv = ["train", config, *(text for key, value in overrides.items() for text in (f"++{key}", str(value)))]
        jobs = [{"folder": str(folder), "argv": argv, "env": env, **faults} for env in self._environments(ranks)]
        print(json.dumps(jobs), file=self._server.stdin, flush=True)
        return json.loads(self._server.stdout.readline())

    def wait(self):
        """The exit status of each rank, or the negated signal."""
        return json.loads(self._server.stdout.readline())

    def run(self, folder, options=None, *, expect=0, **settings):
        """Train to the end, or to the fault. Returns the output."""
        self.start(folder, options, **settings)
        statuses, output = self.wait(), (folder / "output").read_text()
        assert statuses == (expect if isinstance(expect, list) else [expect] * len(statuses)), output
        return output

    def close(self):
        self._server.communicate()

    def _environments(self, ranks):
        if ranks == 1:
            return [{}]
        ports = free_ports(ranks)
        if self.backend == "tensorflow":
            if not self._isolated:
                pytest.skip("TensorFlow listens on every interface, and no private network namespace can be made here")
            cluster = {"worker": [f"127.0.0.1:{port}" for port in ports]}
            tasks = [{"cluster": cluster, "task": {"type": "worker", "index": rank}} for rank in range(ranks)]
            return [{"RANK": str(rank), "TF_CONFIG": json.dumps(task)} for rank, task in enumerate(tasks)]
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(ports[0]), "WORLD_SIZE": str(ranks)}
        return [shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(ranks)]


def _can_isolate():
    return (
        bool(shutil.which("unshare")) and not subprocess.run([*LOOPBACK_ONLY, "true"], capture_output=True).returncode
    )


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def computed_batches(folder):
    """Every batch that a process in ``folder`` has begun to compute."""
    return (folder / "batches").read_text().splitlines() if (folder / "batches").exists() else []


def _run(trainer_class, folder, argv, env, send=None, at=None, nth=1, on_rank=0, max_file_size=None):
    """Rank ``on_rank`` gets the signal ``send`` at its ``nth`` "train_step", "eval_step" or "fsync"."""
    from seqloom_engine.cli import main

    os.chdir(folder)
    os.environ.update(env)
    rank, calls = int(env.get("RANK", 0)), Counter()
    output = os.open("output", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)

    def watched(name, function):
        def wrapper(*args, **kwargs):
            if name != "fsync" and not args[2].filler:
                with Path("batches").open("a") as batches:
                    print(name, args[3].epoch, *args[2].tags, file=batches)
            signal.alarm(PATIENCE)
            calls[name] += 1
            if name == at and calls[name] == nth and rank == on_rank:
                os.kill(os.getpid(), getattr(signal, send))
            return function(*args, **kwargs)

        return wrapper

    for owner, name in ((trainer_class, "train_step"), (trainer_class, "eval_step"), (os, "fsync")):
        setattr(owner, name, watched(name, getattr(owner, name)))
    if max_file_size:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, max_file_size))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.alarm(PATIENCE)
    try:
        return main(argv)
    except SystemExit as stop:
        return stop.code


def _serve(backend):
    import seqloom as sl
    import seqloom_engine.tasks  # noqa: F401

    trainer_class = sl.get_backend(backend).trainer_class()
    if backend == "torch":
        import torch._dynamo  # DDP and FSDP import it on first use, which takes seconds.
        import torch.distributed.fsdp  # noqa: F401
    gc.freeze()  # Otherwise each child's first collection copies the whole heap.
    for line in sys.stdin:
        jobs, children = json.loads(line), []
        Path(jobs[0]["folder"], "output").write_text("")
        for job in jobs:
            if (pid := os.fork()) == 0:
                status = 99
                try:
                    status = _run(trainer_class, **job)
                except BaseException:
                    traceback.print_exc()
                finally:
                    sys.stdout.flush()
                    os._exit(status)
            children.append(pid)
        print(json.dumps(children), flush=True)
        print(json.dumps([os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in children]), flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1])
