"""What the log, the terminal and the boards show of a pass through a dataset."""

import datetime
import logging
import resource
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from seqloom.training import Feed, Trainer
from seqloom_engine.config.options import Options
from seqloom_engine.log import log
from seqloom_engine.position import Position, Totals
from seqloom_engine.reporting.bar import Bar
from seqloom_engine.reporting.board import Board

_SECONDS_PER_LINE = 60
_SECONDS_PER_REDRAW = 0.2


class Reporter:
    """Every step gets a line at verbosity 5. Below that, a terminal has a bar, and a log gets a line each minute."""

    def __init__(self, options: Options, trainer: Trainer, position: Position, boards: Sequence[Board] = ()):
        self._options, self._trainer, self._position, self._boards = options, trainer, position, boards
        self._bar: Bar | None = None
        self._next_line = self._next_redraw = 0.0

    @contextmanager
    def showing_progress(self) -> Iterator[None]:
        with ExitStack() as stack:
            if sys.stdout.isatty() and log.isEnabledFor(logging.INFO):
                self._bar = stack.enter_context(Bar(self._title()))
            self._next_line = time.monotonic() + _SECONDS_PER_LINE
            try:
                yield
            finally:
                self._bar = None

    def step(self, feed: Feed, totals: Totals, seconds: float, learning_rate: float | None) -> None:
        """Report the batch that has just been added to the position."""
        current, now = self._position.current, time.monotonic()
        if self._boards and learning_rate is not None:
            scalars = {f"step/{name}": value for name, value in self.means(totals).items()}
            for board in self._boards:
                board.write(self._position.step, scalars | {"step/learning_rate": learning_rate})
        if self._bar and now >= self._next_redraw:
            self._next_redraw = now + _SECONDS_PER_REDRAW
            self._bar.show(current.complete_frac, ", ".join([*self._scores(current.totals), *self._timing()]))
        if log.isEnabledFor(logging.DEBUG) or (not self._bar and now >= self._next_line):
            self._next_line = now + _SECONDS_PER_LINE
            parts = [f"{self._title()}, step {current.num_steps - 1}", *self._scores(totals)]
            if self._options.log_batch_size:
                parts += [f"num_seqs {len(feed)}", *(f"max_size:{k} {n.max()}" for k, n in feed.lengths.items())]
            log.info(", ".join([*parts, *self._memory(), f"{seconds:.3f} sec/step", *self._timing()]))

    def summary(self, totals: Totals) -> None:
        """Report the pass that has just ended, with the totals of all ranks."""
        current, head = self._position.current, f"Epoch {self._position.epoch} {self._position.current.dataset}:"
        seconds = max(current.seconds, 1e-9)
        parts = [
            f"{current.num_steps} steps and {totals.num_seqs} sequences in {_clock(seconds)}",
            f"{totals.num_seqs / seconds:.1f} sequences/s",
            *(
                f"{key} {real / seconds:.0f} frames/s with {1 - real / padded:.1%} padding"
                for key, (real, padded) in totals.frames.items()
                if padded
            ),
            f"{current.seconds_waiting / seconds:.1%} of the time waiting for data",
            *self._memory(),
        ]
        log.info(f"{head} {', '.join(parts)}")
        if scores := self._scores(totals):
            log.info(f"{head} {', '.join(scores)}")
        for name, (kind, total, _) in totals.scores.items():
            if kind == "tally" and total:
                log.warning(f"{head} {total:.0f} {name}.")
        for board in self._boards:
            scalars = {f"{current.dataset}/{name}": value for name, value in self.means(totals).items()}
            board.write(self._position.step, scalars, flush=True)

    def means(self, totals: Totals) -> Mapping[str, float]:
        return totals.means(with_exp=self._options.calculate_exp_loss)

    def _title(self) -> str:
        return f"ep {self._position.epoch} {self._position.current.dataset}"

    def _scores(self, totals: Totals) -> list[str]:
        return [f"{name} {format_score(value)}" for name, value in self.means(totals).items()]

    def _timing(self) -> list[str]:
        seconds, done = self._position.current.seconds, self._position.current.complete_frac
        rest = [f"exp. remaining {_clock(seconds * (1 - done) / done)}", f"complete {done:.2%}"] if done else []
        return [f"elapsed {_clock(seconds)}", *rest]

    def _memory(self) -> list[str]:
        if not self._options.log_memory_usage:
            return []
        host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        peaks = {"host": host, self._trainer.device: self._trainer.peak_device_memory()}
        return [f"mem_usage:{place} {size / 2**30:.2f}GB" for place, size in peaks.items() if size is not None]


def format_score(value: float) -> str:
    return f"{value:.3f}" if value == 0 or 0.01 <= abs(value) < 1e6 else f"{value:.3e}"


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=int(seconds)))
