"""The option ``torch_profile``."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from seqloom.training import Feed, StepInfo, Trainer
from seqloom_engine.config.options.reports import ProfileKeys
from seqloom_engine.log import log
from seqloom_engine.position import Totals

TrainBatch = Callable[[Feed, StepInfo], Totals]


class _EnoughError(Exception):
    """The trace is written, and no more was asked for."""


@contextmanager
def profiled(train_batch: TrainBatch, trainer: Trainer, keys: ProfileKeys) -> Iterator[TrainBatch]:
    """Gives ``train_batch`` under the profiler. With ``exit_after_profile``, it ends the block after the trace."""
    settings = keys.as_dict()
    exits, is_written = settings.pop("exit_after_profile"), False

    def train_and_count(feed: Feed, info: StepInfo) -> Totals:
        nonlocal is_written
        if is_written and exits:
            raise _EnoughError
        totals = train_batch(feed, info)
        if not is_written and (is_written := end_step()):
            log.info("The profiler's trace is in the working directory.")
        return totals

    with trainer.profiling(settings) as end_step:
        try:
            yield train_and_count
        except _EnoughError:
            log.warning("Training ends after the profile. To go on, set exit_after_profile = False in torch_profile.")
        if not is_written:
            log.warning("Training has ended before the last step in the schedule of torch_profile.")
