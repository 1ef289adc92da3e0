"""A training step through seqloom's trainer, with and without `compile`, on transformer_aed or conformer_ctc.

compiled    the trainer with compile = True
eager       the trainer without it
raw-best    the workload's own hand-tuned twin
all         the three take turns in this process. Prints the speeds, the time and number of the compilations, and the
            step from which compiling has paid for itself

    python compiled_step.py --impl all --workload conformer_ctc
    python compare.py compiled_step ours=python:compiled best=python:raw-best -- --workload conformer_ctc

torch keeps compiled kernels on disk. To time a first compilation, set TORCHINDUCTOR_CACHE_DIR to an empty folder.
"""

import argparse
import math
import statistics
import sys
import time

import common
import torch
from through_trainer import WORKLOADS, trainer_step

WARMUP = 8  # Each of the workloads' batches has then been seen.


def compiled(args):
    from seqloom.training import Compilation

    return trainer_step(args.workload, args, device="cpu", compile=Compilation(backend=args.backend))


IMPLS = {
    "compiled": lambda args: compiled(args)[0],
    "eager": lambda args: trainer_step(args.workload, args, device="cpu")[0],
    "raw-best": lambda args: WORKLOADS[args.workload][0].IMPLS["raw-best"](args),
}


def side_by_side(args):
    first, trainer = compiled(args)
    steps = {"compiled": first} | {name: IMPLS[name](args) for name in ("eager", "raw-best")}
    waits, costs, losses = ({name: [] for name in steps} for _ in range(3))
    for i in range(WARMUP + args.steps):
        for name, step in steps.items():
            began = time.perf_counter(), time.process_time()
            losses[name].append(step(i))
            waits[name].append(time.perf_counter() - began[0])
            costs[name].append(time.process_time() - began[1])
    seconds = {name: statistics.median(costs[name][WARMUP:]) for name in steps}
    checks = {name: losses[name][common.CHECK_STEP] for name in steps}
    for name in steps:
        speed = seconds["raw-best"] / seconds[name]
        print(f"{name:10} {seconds[name]:8.4f} CPU s  {speed:.2f}x raw-best  check {checks[name]:.6g}")
    extra, gain = sum(waits["compiled"][:WARMUP]) - sum(waits["eager"][:WARMUP]), seconds["eager"] - seconds["compiled"]
    paid = f"at step {WARMUP + math.ceil(extra / gain)}" if gain > 0 else "never"
    print(f"compilations: {trainer.compiled.compilations}, in {extra:.0f} s; paid for themselves {paid}")
    if not args.dropout and not all(math.isclose(x, checks["eager"], rel_tol=1e-3) for x in checks.values()):
        sys.exit("The results differ.")


if __name__ == "__main__":
    torch.set_num_threads(1)
    chooser = argparse.ArgumentParser(add_help=False)
    chooser.add_argument("--workload", choices=list(WORKLOADS), default="transformer_aed")
    chosen = chooser.parse_known_args()[0].workload
    workload = WORKLOADS[chosen][0]
    defaults = dict(workload=chosen, backend="inductor", layers=workload.LAYERS, **workload.DEFAULTS)
    options = common.options(__doc__, [*IMPLS, "all"], **defaults)
    workload.LAYERS = options.layers
    if options.impl in IMPLS:
        common.measure(IMPLS[options.impl](options), options, WARMUP)
    else:
        side_by_side(options)
