"""A trace of a few training steps, by torch's profiler."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from seqloom.errors import ConfigError
from seqloom.training.refusals import check_keys

_SCHEDULE = {"skip_first": 10, "wait": 5, "warmup": 3, "active": 3}
_DETAILS = dict.fromkeys(("profile_memory", "record_shapes", "with_flops", "with_stack"), True)


@contextmanager
def profiling(settings: Mapping[str, Any], filename: str) -> Iterator[Callable[[], bool]]:
    """Gives a function that ends a step, and tells whether the trace has been written."""
    steps = settings.get("schedule", _SCHEDULE)
    if not isinstance(steps, Mapping) or steps.get("repeat", 1) != 1 or not steps.get("active"):
        raise ConfigError(f"The schedule of torch_profile must be one cycle, such as {_SCHEDULE}, not {steps!r}.")
    check_keys("The schedule of torch_profile", steps, [*_SCHEDULE, "repeat"])
    cycle: dict[str, Any] = {"wait": 0, "warmup": 0, "repeat": 1, **steps}
    keywords: dict[str, Any] = {**_DETAILS, **settings, "schedule": torch.profiler.schedule(**cycle)}
    is_written = False

    def write(profiler: torch.profiler.profile) -> None:
        nonlocal is_written
        profiler.export_chrome_trace(filename)
        is_written = True

    def end_step() -> bool:
        profiler.step()
        return is_written

    with torch.profiler.profile(on_trace_ready=write, **keywords) as profiler:
        yield end_step
