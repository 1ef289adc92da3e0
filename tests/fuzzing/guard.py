"""Runs inputs through a target, and watches for hangs, code that is run, and foreign exceptions.

A target has ``make(rng)``, which gives an input, and ``check(input)``, which reads it in the working directory and
asserts what must hold for the result. An audit hook cannot be removed, so this needs a process of its own.
"""

import random
import signal
import sys
import time
import traceback
import warnings
from dataclasses import dataclass, field
from pathlib import Path

from seqloom.errors import SeqloomError

CANARY = "fuzzing_canary"
"""A module that inputs try to import. There is none of that name."""
_FORBIDDEN = ("exec", "os.system", "os.exec", "os.fork", "os.posix_spawn", "subprocess.", "socket.", "ctypes.dlopen")
_WAITING = 12
"""An input that waits uses no CPU, so it is stopped by the clock, at this many times its limit."""


class Violation(BaseException):
    """Not an ``Exception``, so that no parser's ``except`` takes it for a fault of the file."""


@dataclass
class Result:
    accepted: int = 0
    refused: int = 0
    slowest: float = 0.0
    findings: dict = field(default_factory=dict)
    """A report of the first input for each kind of exception and the line that raised it."""


class _Guard:
    def __init__(self, cpu_seconds):
        self.cpu_seconds, self.is_active = cpu_seconds, False
        sys.addaudithook(self.audit)
        for number in (signal.SIGPROF, signal.SIGALRM):
            signal.signal(number, self.time_out)

    def __enter__(self):
        self.is_active = True
        signal.setitimer(signal.ITIMER_PROF, self.cpu_seconds)
        signal.setitimer(signal.ITIMER_REAL, self.cpu_seconds * _WAITING)

    def __exit__(self, *_):
        self.is_active = False
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.setitimer(signal.ITIMER_REAL, 0)

    def time_out(self, *_):
        raise Violation("it hangs")

    def audit(self, event, arguments):
        if not self.is_active:
            return
        if (event == "import" and arguments[0] == CANARY) or (event.startswith(_FORBIDDEN) and not _is_importing()):
            raise Violation(f"it runs code: {event}")


def _is_importing():
    """Libraries that are imported at their first use do run code."""
    return any("importlib._bootstrap" in frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))


def put(name, content):
    """Write a file anew. Some file systems wait for the disk when one is overwritten."""
    Path(name).unlink(missing_ok=True)
    Path(name).write_bytes(content)


def fuzz(target, seed, numbers, cpu_seconds=5.0):
    """Try the inputs with these numbers."""
    guard, result = _Guard(cpu_seconds), Result()
    warnings.simplefilter("ignore")
    for number in numbers:
        made, start = target.make(random.Random(f"{seed}/{number}")), time.process_time()
        try:
            with guard:
                target.check(made)
            result.accepted += 1
        except (Exception, Violation) as error:
            result.refused += 1
            if not isinstance(error, SeqloomError) or isinstance(error.__context__, MemoryError):
                frames = traceback.extract_tb(error.__traceback__)
                where = "".join(frames.format()[-4:])
                report = f"--seed {seed} --first {number}: {made!r:.600}\n{where}{error!r:.600}\n"
                result.findings.setdefault((type(error), frames[-1].filename, frames[-1].lineno), report)
        result.slowest = max(result.slowest, time.process_time() - start)
    return result
