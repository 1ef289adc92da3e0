"""What the trainers that compile a step have in common."""

import traceback
from dataclasses import dataclass, replace

import numpy as np

from seqloom.training.step import Feed


@dataclass(frozen=True, kw_only=True)
class Compilation:
    """The config's option ``compile``."""

    max_compilations: int | None = None
    """For each kind of step. Batches that would need a further one run without. None leaves it to the trainer."""
    backend: str = "inductor"
    """One of ``torch.compile``'s."""
    cuda_graphs: bool = False
    """On torch, round sizes up and record a CUDA graph for each set of them."""


def round_up(size: int, per_doubling: int, multiple: int = 8) -> int:
    """The next positive one of a ladder of sizes, with ``per_doubling`` rungs from n to 2 n. Both are powers of two."""
    step = max(multiple, (1 << size.bit_length()) // (2 * per_doubling))
    return max(-(-size // step), 1) * step


def with_rounded_widths(feed: Feed, per_doubling: int) -> Feed:
    """The same sequences with more padding."""
    data = dict(feed.data)
    for key in feed.lengths:
        margins = [(0, 0)] * data[key].ndim
        margins[1] = (0, round_up(data[key].shape[1], per_doubling) - data[key].shape[1])
        data[key] = np.pad(data[key], margins)
    return replace(feed, data=data)


def failure_summary(error: Exception) -> str:
    """The first line of an error, and the last line of the user's code that led to it."""
    summary = f"{type(error).__name__}: {error}".splitlines()[0]
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        package = frame.f_globals.get("__name__", "seqloom").partition(".")[0]
        if not package.startswith("seqloom") and package not in ("torch", "tensorflow", "numpy", "contextlib"):
            return f"{summary} ({frame.f_code.co_filename}, line {line})"
    return summary
