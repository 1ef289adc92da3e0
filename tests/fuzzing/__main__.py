"""Fuzz one of our parsers: ``python -m tests.fuzzing TARGET --minutes 10``.

No input may hang, run code, exhaust the memory, or raise an exception that is not seqloom's own. The inputs follow from
the seed and their number alone, so ``--first N --inputs 1`` repeats one. The exit status is 1 if anything was found.
"""

import argparse
import importlib
import itertools
import os
import resource
import sys
import tempfile
import time
from contextlib import chdir

TARGETS = ("literals", "rates", "specs", "checkpoints")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzzing", description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    length = parser.add_mutually_exclusive_group(required=True)
    length.add_argument("--minutes", type=float, help="run for this long")
    length.add_argument("--inputs", type=int, help="try this many")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", type=int, default=0, help="the number of the first input")
    parser.add_argument("--megabytes", type=int, default=512, help="the cap on the address space (default: 512)")
    arguments = parser.parse_args()

    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Each of its threads reserves address space, once NumPy is imported.
    resource.setrlimit(resource.RLIMIT_AS, (arguments.megabytes << 20,) * 2)
    from tests.fuzzing.guard import fuzz

    target = importlib.import_module(f"tests.fuzzing.{arguments.target}")
    start, numbers = time.monotonic(), itertools.count(arguments.first)
    if arguments.inputs is None:
        numbers = itertools.takewhile(lambda _: time.monotonic() - start < 60 * arguments.minutes, numbers)
    else:
        numbers = itertools.islice(numbers, arguments.inputs)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["SEQLOOM_CACHE_DIR"] = tempfile.tempdir = folder
        result = fuzz(target, arguments.seed, numbers)
    print(*result.findings.values(), sep="\n", end="\n" * bool(result.findings))
    print(
        f"{arguments.target}: {result.accepted + result.refused:,} inputs, {result.accepted:,} accepted, "
        f"{len(result.findings)} findings. {time.monotonic() - start:.0f} s, {time.process_time():.0f} s of CPU, "
        f"{result.slowest:.2f} s for the slowest input. The cap was {arguments.megabytes} MB."
    )
    return bool(result.findings)


if __name__ == "__main__":
    sys.exit(main())
