"""RETURNN's log streams, as in ``print("text", file=log.v3)``. They write to seqloom's log."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING

import seqloom_engine.log as native

if TYPE_CHECKING:
    from returnn.config import Config

__all__ = ["Log", "log"]


class _Stream(io.TextIOBase):
    def __init__(self, verbosity: int):
        self._level, self._line = native.LEVELS[verbosity], ""

    def write(self, text: str) -> int:
        *lines, self._line = (self._line + text).split("\n")
        for line in lines:
            if not native.log.handlers:
                native.configure_log()
            native.log.log(self._level, "%s", line, extra={"plain": True})
        return len(text)


class Log:
    """``v1`` to ``v5`` are streams that show from that ``log_verbosity`` on."""

    def __init__(self) -> None:
        self.v = [_Stream(verbosity) for verbosity in range(6)]
        self.error, self.v1, self.v2, self.v3, self.v4, self.v5 = self.v

    @property
    def verbose(self) -> list[bool]:
        """For each verbosity, whether it shows."""
        return [native.log.isEnabledFor(level) for level in native.LEVELS]

    def initialize(self, logs: Sequence[str] | None = None, verbosity: Sequence[int] | None = None) -> None:
        """Write to the files ``logs`` as well as to standard output, all at the highest ``verbosity``."""
        native.configure_log(max(verbosity or [3]), logs or ())

    def init_by_config(self, config: "Config") -> None:
        """Follow the options ``log`` and ``log_verbosity``."""
        self.initialize(config.list("log"), config.int_list("log_verbosity"))

    def print_warning(self, text: str) -> None:
        """Log a warning."""
        native.log.warning("%s", text)

    def flush(self) -> None:
        """Each line is flushed as it is written, so there is nothing left to do."""


log = Log()
"""The one that programs write to."""
