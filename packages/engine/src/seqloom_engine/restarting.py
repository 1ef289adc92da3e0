"""Training in a child process, which is started again after a crash."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from types import FrameType

from seqloom.errors import CheckpointError
from seqloom_engine.config.options import Options
from seqloom_engine.interruption import SIGNALS, STOPPED_STATUS
from seqloom_engine.log import log
from seqloom_engine.storage.model_files import SUFFIXES, ModelFiles
from seqloom_engine.storage.snapshot import Snapshot

_CHILD_VARIABLE = "SEQLOOM_MANAGED"


def needs_manager(options: Options) -> bool:
    """Whether this process is to leave the training to a child."""
    if not options.use_train_proc_manager or _CHILD_VARIABLE in os.environ or not options.model or options.dry_run:
        return False
    if options.distributed:
        log.warning("use_train_proc_manager cannot restart one of several processes. Use torchrun --max-restarts.")
    return not options.distributed


def train_with_restarts(command: Sequence[str], prefix: str) -> int:
    """Run ``python -m COMMAND`` until it finishes, is told to stop, or fails without progress. Returns its status."""
    child: subprocess.Popen[bytes] | None = None
    received: list[int] = []

    def pass_on(number: int, frame: FrameType | None) -> None:
        received.append(number)
        # A terminal sends Ctrl-C to the child too, and a second one would end it without saving.
        if child and not (number == signal.SIGINT and os.isatty(0)):
            child.send_signal(number)

    with ExitStack() as stack:
        for number in SIGNALS:
            stack.callback(signal.signal, number, signal.signal(number, pass_on))
        while True:
            before = _saved_progress(prefix)
            child = subprocess.Popen([sys.executable, "-m", *command], env={**os.environ, _CHILD_VARIABLE: "1"})
            if received:  # It came while there was no child.
                child.terminate()
            status = child.wait()
            status = 128 - status if status < 0 else status
            if received or status in (0, STOPPED_STATUS):
                return status
            if _saved_progress(prefix) <= before:
                log.warning(f"Training ended with status {status} and saved no progress, so it is not restarted.")
                return status
            log.warning(f"Training ended with status {status}, and is restarted.")


def _saved_progress(prefix: str) -> tuple[int, int]:
    """The latest epoch with a checkpoint, and the global step of a snapshot beyond it."""
    files = ModelFiles(prefix, SUFFIXES[0])
    epoch = max(files.epochs_in_any_format(), default=0)
    with suppress(CheckpointError):  # The training reports a damaged snapshot.
        if (snapshot := Snapshot.read(files)) and snapshot.base_epoch == epoch:
            return epoch, snapshot.positions[0].step
    return epoch, 0
