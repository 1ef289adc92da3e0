"""Keeping two trainings from writing to the same files."""

import errno
import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from seqloom.errors import CheckpointError
from seqloom_engine.log import log

_held: set[Path] = set()


class AlreadyTrainingError(CheckpointError):
    """Another training uses the same ``model`` prefix."""

    def __init__(self, prefix: Path, holder: str):
        super().__init__(
            f"Another training ({holder}) is using model = {str(prefix)!r}. Stop it, or choose another prefix. "
            "If this is meant as one run with several processes, set the option distributed."
        )


@contextmanager
def training_lock(prefix: Path) -> Iterator[None]:
    """Hold ``PREFIX.lock``. The system releases it however the process ends, so it is never stale.

    It is a POSIX record lock: those work over NFS, and loader workers do not inherit them. They do not exclude the
    process that holds them, which is what ``_held`` is for.
    """
    path = Path(f"{prefix}.lock").resolve()
    if path in _held:
        raise AlreadyTrainingError(prefix, "in this process")
    path.parent.mkdir(parents=True, exist_ok=True)
    with _acquire(path, prefix):
        _held.add(path)
        try:
            yield
        finally:
            _held.remove(path)
            path.unlink(missing_ok=True)


def _acquire(path: Path, prefix: Path) -> IO[str]:
    while True:
        file = path.open("a+", encoding="utf-8")
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EAGAIN):
                with file:
                    file.seek(0)
                    raise AlreadyTrainingError(prefix, file.read().strip() or "just starting") from None
            log.warning(f"Cannot lock {path} ({error.strerror}), so a second training there would not be refused.")
        if os.fstat(file.fileno()).st_nlink:
            file.truncate(0)
            print(f"process {os.getpid()} on {socket.gethostname()}", file=file, flush=True)
            return file
        file.close()  # The last holder removed the file between our opening and locking it.
