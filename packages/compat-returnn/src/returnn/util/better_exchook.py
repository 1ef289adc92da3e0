"""Tracebacks that show local variables."""

import code
import faulthandler
import reprlib
import sys
import threading
from collections.abc import Callable
from traceback import format_exception, walk_tb
from types import TracebackType
from typing import Any

__all__ = ["better_exchook", "debug_shell", "install", "setup_all"]


def better_exchook(etype: type[BaseException], value: BaseException, tb: TracebackType | None) -> None:
    """Print the traceback, and then the variables of the function that raised."""
    print(*format_exception(etype, value, tb), sep="", end="", file=sys.stderr)
    for frame, _ in list(walk_tb(tb))[-1:]:
        for name in frame.f_code.co_varnames:
            if name in frame.f_locals:
                print(f"  {name} = {reprlib.repr(frame.f_locals[name])}", file=sys.stderr)


def install() -> None:
    """Use :func:`better_exchook` for uncaught exceptions."""
    sys.excepthook = better_exchook


def setup_all() -> None:
    """Use it in threads too, and print the stack on a crash of the interpreter."""
    install()
    threading.excepthook = lambda failure: better_exchook(
        failure.exc_type, failure.exc_value or failure.exc_type(), failure.exc_traceback
    )
    faulthandler.enable(sys.__stderr__ or sys.stderr)


def debug_shell(
    user_ns: dict[str, Any],
    user_global_ns: dict[str, Any],
    traceback: TracebackType | None = None,
    execWrapper: Callable[[Callable[[], None]], None] | None = None,
) -> None:
    """Open an interactive prompt with these variables. ``traceback`` is there as ``tb``."""

    def interact() -> None:
        code.interact("Debug shell. End it with Ctrl-D.", local={**user_global_ns, "tb": traceback, **user_ns})

    if execWrapper is None:
        interact()
    else:
        execWrapper(interact)
