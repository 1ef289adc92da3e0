"""What the trainers that compile a step have in common."""

import traceback
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from seqloom.errors import ConfigError, did_you_mean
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

    def __post_init__(self) -> None:
        if (most := self.max_compilations) is not None and (type(most) is not int or most < 1):
            raise ConfigError(f'compile["max_compilations"] must be an integer from 1 on, not {most!r}.')
        if not isinstance(self.cuda_graphs, bool):
            raise ConfigError(f'compile["cuda_graphs"] must be True or False, not {self.cuda_graphs!r}.')

    @classmethod
    def parse(cls, value: bool | Mapping[str, Any]) -> "Compilation | None":
        if isinstance(value, bool):
            return cls() if value else None
        names = [option.name for option in fields(cls)]
        for key in value:
            if key not in names:
                raise ConfigError(f"compile takes {', '.join(names)}, not {key!r}.{did_you_mean(str(key), names)}")
        return cls(**value)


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
