"""The run's log: standard output, and any files that the config names."""

import logging
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

DETAIL = 15
LEVELS = (logging.ERROR, logging.WARNING, logging.INFO, logging.INFO, DETAIL, logging.DEBUG)
"""The lowest level that each ``log_verbosity`` shows."""

log = logging.getLogger("seqloom")
_files: list[Path] = []


class _Handler(logging.Handler):
    prefix = ""

    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno == logging.WARNING and not getattr(record, "plain", False)
        text = self.prefix + ("Warning: " if is_warning else "") + record.getMessage()
        write_to_files(text)
        with suppress(OSError):  # A closed pipe or a full disk must not keep the run from saving.
            # sys.stdout is looked up each time, because a progress bar replaces it for a while.
            print(text, file=sys.stdout, flush=True)


_handler = _Handler()


def configure_log(verbosity: int = 3, files: Sequence[str | Path] = (), rank: int = 0) -> None:
    """Start logging. Ranks other than 0 show only warnings and errors."""
    _files[:] = [Path(file).resolve() for file in files if file != "stdout"]
    for file in _files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    _handler.prefix = f"[rank {rank}] " if rank else ""
    log.setLevel(LEVELS[max(0, min(verbosity, 1 if rank else 5))])
    log.addHandler(_handler)
    log.propagate = False


def write_to_files(text: str) -> None:
    """Append a line to the log files only."""
    for file in _files:
        with suppress(OSError), file.open("a", encoding="utf-8") as stream:
            print(text, file=stream)
