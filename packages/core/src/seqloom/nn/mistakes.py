"""Warning of a module that runs, but does not do what its author will expect.

These are no errors, because each such thing is now and then done on purpose.
"""

import itertools
import sys
import warnings
from collections.abc import Iterator
from types import FrameType

# An attribute may be a lexicon with a million entries. A list of layers shows what it is within these limits.
_ITEMS, _DEPTH = 8, 3

CONTAINERS = (list, tuple, set, dict)


def warn(message: str) -> None:
    """Attribute the warning to the nearest line outside of our packages, so that Python shows it only once."""
    modules = (frame.f_globals.get("__name__", "") for frame in _outwards(sys._getframe()))
    inside = list(itertools.takewhile(lambda name: name.startswith(("seqloom.", "seqloom_")), modules))
    warnings.warn(message, stacklevel=1 + len(inside))


def warn_if_in_step() -> None:
    """A parameter is being made. Inside a module's call or a training step, no optimizer will ever see it."""
    for frame in _outwards(sys._getframe()):
        name = frame.f_code.co_name
        if name == "train_step" or (name == "__call__" and hasattr(frame.f_locals.get("self"), "named_parameters")):
            warn(
                f"A parameter was made inside {frame.f_code.co_qualname}, where training does not see it. Make layers "
                "and parameters in the module's __init__, and keep them as attributes."
            )
            return


def first_items(value: object, depth: int = _DEPTH) -> Iterator[object]:
    """The first few leaves of nested containers."""
    if not isinstance(value, CONTAINERS):
        yield value
    elif depth:
        for item in itertools.islice(value.values() if isinstance(value, dict) else value, _ITEMS):
            yield from first_items(item, depth - 1)


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    """A frame and its callers. Importing ``traceback`` for that would slow ``import seqloom``."""
    while frame is not None:
        yield frame
        frame = frame.f_back
