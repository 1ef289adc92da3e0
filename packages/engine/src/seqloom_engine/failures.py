"""Showing a failure the way its reader needs it: the cause, and the lines of their own code that led to it."""

import os
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from seqloom.errors import SeqloomError
from seqloom_engine.log import write_to_files

FULL_TRACEBACK_VARIABLE = "SEQLOOM_TRACEBACK"
_OUR_PACKAGES = ("seqloom", "returnn")


def run_reporting_failure(action: Callable[[], int | None]) -> int:
    """The exit status of ``action``. If it fails, standard error and the log files say why."""
    try:
        return action() or 0
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except Exception as error:
        report = describe_failure(error)
        sys.stdout.flush()
        print(report, file=sys.stderr)
        write_to_files(report)
        return 1


def describe_failure(error: Exception) -> str:
    """The error with the user's frames only. One that looks like a fault of seqloom gets the whole traceback."""
    frames = [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if _is_users(frame)]
    if os.environ.get(FULL_TRACEBACK_VARIABLE) or not (frames or isinstance(error, SeqloomError | OSError)):
        return "".join(traceback.format_exception(error)).rstrip()
    lines = traceback.StackSummary.extract(iter(frames)).format()
    if error.__cause__ is not None and not isinstance(error, SeqloomError):
        lines.insert(0, "".join(traceback.format_exception(error.__cause__)) + "\nThat caused:\n")
    lines.append("\n".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())]))
    if not isinstance(error, SeqloomError | OSError):
        lines.append(f"\nSet {FULL_TRACEBACK_VARIABLE}=1 to see the frames inside libraries too.")
    return "".join(lines)


def _is_users(frame: Any) -> bool:
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    libraries = ("<", *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))
    return package.partition("_")[0] not in _OUR_PACKAGES and not frame.f_code.co_filename.startswith(libraries)


@contextmanager
def naming_modules(named_modules: Callable[[], Mapping[str, Any]]) -> Iterator[None]:
    """Add to an exception the path of the innermost module in which it arose."""
    try:
        yield
    except Exception as error:
        names = {id(module): f"{path} ({type(module).__name__})" for path, module in named_modules().items() if path}
        owners = (id(frame.f_locals.get("self")) for frame, _ in traceback.walk_tb(error.__traceback__))
        if inside := [names[owner] for owner in owners if owner in names]:
            error.add_note(f"This happened in the module {inside[-1]}.")
        raise
