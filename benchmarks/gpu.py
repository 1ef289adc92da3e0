"""Training steps on one GPU: a 12-layer, 512-wide Conformer-CTC and a base Transformer, at 10% and 37% padding.

    python benchmarks/gpu.py --returnn-wheel returnn-1.20261022.211313-py3-none-any.whl

compiled    seqloom's trainer with packing, compile, CUDA graphs and overlapped transfers
eager       seqloom's trainer, padded, as it is by default
returnn     the workload's returnn.frontend code on RETURNN
pytorch     the workload's padded twin

All compute in bfloat16, use fused AdamW and start from the same weights. This Python needs torch, setuptools and the
dependencies of seqloom and RETURNN. Both are installed into a temporary folder, without an index.

The contenders warm up side by side, for which the sizes assume 80 GB, and then take turns. One that is not ready in
time is left out; torch keeps what it has compiled, so a second run gets further. The exit status is 1 if a contender
is missing or the results differ. The goal is 2x RETURNN and 1.3x PyTorch.
"""

import argparse
import contextlib
import json
import math
import os
import select
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
PACKAGES = ("core", "datasets", "engine", "backend-torch", "compat-returnn")
WORKLOADS = ("conformer_ctc", "transformer_aed")
OURS, PEERS = ("compiled", "eager"), ("returnn", "pytorch")
ROUNDS = 5
SHARE_FOR_WARMUP = 0.85
TOLERANCE = 0.02  # Of the loss after a few updates, in bfloat16.


def install(sources, target, deadline):
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--target", target]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, *sources], check=True, timeout=deadline - time.monotonic()
    )
    return target


class Contender:
    """A process of gpu_contender.py."""

    def __init__(self, settings, library, log):
        self.log, self.ready, self.rounds, self.failure = log, None, [], None
        path = os.pathsep.join(filter(None, [str(library), os.environ.get("PYTHONPATH")]))
        with log.open("w") as errors:
            self.process = subprocess.Popen(
                [sys.executable, HERE / "gpu_contender.py", json.dumps(settings)],
                env=os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                bufsize=0,
                start_new_session=True,  # So that the compiler's processes end with it.
            )

    def answer(self, deadline):
        """Its next line, or None if it has failed or is late."""
        if not select.select([self.process.stdout], [], [], max(deadline - time.monotonic(), 0))[0]:
            self.failure = "ran out of time"
        elif line := self.process.stdout.readline():
            return json.loads(line)
        else:
            self.failure = "failed: " + (self.log.read_text().strip().splitlines() or ["no message"])[-1]
        self.end()
        return None

    def take_turn(self, deadline):
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(b"\n")
        if seconds := self.answer(deadline):
            self.rounds.append(seconds)

    def end(self):
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def seconds(self, kind):
        return statistics.median(seconds[kind] for seconds in self.rounds)


def report(workload, contenders):
    """Print a workload's figures. Returns whether all are there and agree."""
    done = {name: contender for name, contender in contenders.items() if contender.rounds}
    fine = len(done) == len(contenders)
    for name in (name for name in contenders if name not in done):
        print(f"{workload}: {name} {contenders[name].failure or 'ran out of time'}")
    reference = [*done.values()][-1].ready if done else {"paddings": []}
    for kind, padding in enumerate(reference["paddings"]):
        print(f"{workload}, {padding:.0%} padding, on {reference['device']} with torch {reference['torch']}")
        for name, contender in done.items():
            check, seconds = contender.ready["checks"][kind], contender.seconds(kind)
            line = f"  {name:9}{seconds * 1e3:8.1f} ms  check {check:.4f}  warm-up {contender.ready['warmup']:3.0f} s"
            for peer in (peer for peer in PEERS if peer in done and name in OURS):
                line += f"  {done[peer].seconds(kind) / seconds:.2f}x {peer}"
            agrees = math.isclose(check, reference["checks"][kind], rel_tol=TOLERANCE)
            print(line if agrees else line + "  BUT THE RESULT DIFFERS")
            fine &= agrees
    return fine


def main():
    began = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--returnn-wheel", type=Path, help="without it, RETURNN is left out")
    parser.add_argument("--seconds", type=float, default=465, help="the limit for the whole run")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--backend", default="inductor", help="torch.compile's")
    parser.add_argument("--tiny", action="store_true", help="one small layer, to try the script")
    args = parser.parse_args()
    if args.returnn_wheel and not args.returnn_wheel.is_file():
        parser.error(f"there is no file {args.returnn_wheel}")
    deadline = began + args.seconds

    with tempfile.TemporaryDirectory() as temporary, contextlib.ExitStack() as stack:
        folder, leftovers = Path(temporary), shutil.ignore_patterns("build", "*.egg-info", "__pycache__")
        copies = [
            shutil.copytree(HERE.parent / "packages" / name, folder / name, ignore=leftovers) for name in PACKAGES
        ]
        libraries = dict.fromkeys((*OURS, "pytorch"), install(copies, folder / "ours", deadline))
        if args.returnn_wheel:
            libraries["returnn"] = install([args.returnn_wheel], folder / "peer", deadline)
        runs = {workload: {} for workload in WORKLOADS}
        for workload, contenders in runs.items():
            for name in (name for name in (*OURS, *PEERS) if name in libraries):
                settings = {
                    "workload": workload,
                    "contender": name,
                    "device": args.device,
                    "backend": args.backend,
                    "tiny": args.tiny,
                }
                contenders[name] = Contender(settings, libraries[name], folder / f"{workload}.{name}.log")
                stack.callback(contenders[name].end)
        everyone = [contender for contenders in runs.values() for contender in contenders.values()]
        for contender in everyone:
            contender.ready = contender.answer(began + SHARE_FOR_WARMUP * args.seconds)
        for contender in everyone * ROUNDS:
            if not contender.failure and time.monotonic() < deadline:
                contender.take_turn(deadline)
        verdicts = [report(workload, contenders) for workload, contenders in runs.items()]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
