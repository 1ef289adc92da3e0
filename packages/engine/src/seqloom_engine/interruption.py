"""Turning the signals by which a scheduler or a user ends a run into a request to stop after the current batch."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

STOPPED_STATUS = os.EX_TEMPFAIL
SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1)
_SECONDS_BEFORE_TIME_LIMIT = 300


class RunStopped(SystemExit):
    """The run has saved its state and stopped early. Uncaught, it ends the process with status 75."""

    def __init__(self) -> None:
        super().__init__(STOPPED_STATUS)


class Interruption:
    """Knows whether there is a reason to stop."""

    def __init__(self, *, mind_time_limit: bool):
        self._received: signal.Signals | None = None
        end = os.environ.get("SLURM_JOB_END_TIME") if mind_time_limit else None
        self._deadline = int(end) - _SECONDS_BEFORE_TIME_LIMIT if end else None

    @property
    def was_signalled(self) -> bool:
        return self._received is not None

    @property
    def reason(self) -> str | None:
        if self._received is not None:
            return self._received.name
        return "the job's time limit" if self._deadline and time.time() > self._deadline else None

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Catch the signals inside the block. Python allows that only in the main thread."""
        signals = SIGNALS if threading.current_thread() is threading.main_thread() else ()
        previous = {number: signal.signal(number, self._receive) for number in signals}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
            self._received = None  # A program may catch RunStopped and train on.

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if number == self._received == signal.SIGINT:
            raise KeyboardInterrupt  # A second Ctrl-C means at once.
        self._received = signal.Signals(number)
