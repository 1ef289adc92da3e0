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
from seqloom_engine.log import DETAIL, log
from seqloom_engine.position import Position, Totals
from seqloom_engine.reporting.bar import Bar
from seqloom_engine.reporting.board import Board

_SECONDS_PER_LINE = 60
_SECONDS_PER_REDRAW = 0.2


class Reporter:
    """Every step gets a line at verbosity 5. Below that, a terminal has a bar, and a log gets a line each minute."""

    def __init__(
        self,
        options: Options,
        trainer: Trainer,
        position: Position,
        boards: Sequence[Board] = (),
        *,
        is_training: bool = False,
    ):
        self._options, self._trainer, self._position, self._boards = options, trainer, position, boards
        self._of_epochs = f"/{options.last_epoch}" if is_training else ""
        self._rate: float | None = None
        """That of the latest batch, if it was trained on."""
        self._bar: Bar | None = None
        self._next_line = self._next_redraw = 0.0

    @contextmanager
    def showing_progress(self) -> Iterator[None]:
        with ExitStack() as stack:
            if sys.stdout.isatty() and log.isEnabledFor(logging.INFO):
                self._bar = stack.enter_context(Bar(self._title()))
            self._next_line, self._rate = time.monotonic() + _SECONDS_PER_LINE, None
            try:
                yield
            finally:
                self._bar = None

    def step(self, feed: Feed, totals: Totals, seconds: float, learning_rate: float | None) -> None:
        """Report the batch that has just been added to the position."""
        current, now, self._rate = self._position.current, time.monotonic(), learning_rate
        if self._boards and learning_rate is not None:
            scalars = {f"step/{name}": value for name, value in self.means(totals).items()}
            for board in self._boards:
                board.write(self._position.step, scalars | {"step/learning_rate": learning_rate})
        if self._bar and now >= self._next_redraw:
            self._next_redraw = now + _SECONDS_PER_REDRAW
            done = current.complete_frac
            ahead = f"{done:.0%}, {self._remaining(done)} left" if done else _clock(current.seconds)
            self._bar.show(done, ", ".join([ahead, *self._scores(current.totals)]))
        if log.isEnabledFor(logging.DEBUG) or (not self._bar and now >= self._next_line):
            self._next_line = now + _SECONDS_PER_LINE
            parts = [f"{self._title()}, step {current.num_steps - 1}", *self._scores(totals)]
            if self._options.log_batch_size:
                parts += [f"num_seqs {len(feed)}", *(f"max_size:{k} {n.max()}" for k, n in feed.lengths.items())]
            log.info(", ".join([*parts, *self._memory(), f"{seconds:.3f} sec/step", *self._timing()]))

    def summary(self, totals: Totals) -> None:
        """Report the pass that has just ended, with the totals of all ranks."""
        current, head = self._position.current, f"{self._title()}:"
        seconds = max(current.seconds, 1e-9)
        frames = {key: (real, 1 - real / padded) for key, (real, padded) in totals.frames.items() if padded}
        parts = [f"{totals.num_seqs:,} seqs in {f'{seconds:.1f} s' if seconds < 60 else _clock(seconds)}"]
        if frames:
            parts.append(f"{max(frames.values())[1]:.0%} padding")  # Of the input with the most frames.
        parts.append(f"{current.seconds_waiting / seconds:.0%} waiting for data")
        if self._rate is not None:
            parts.append(f"rate {self._rate:.3g}")
        scores, facts = ", ".join(self._scores(totals)), ", ".join([*parts, *self._memory()])
        log.info(f"{head} {scores} | {facts}" if scores else f"{head} {facts}")
        speeds = [f"{key} {n / seconds:,.0f} frames/s with {share:.1%} padding" for key, (n, share) in frames.items()]
        speeds[:0] = [f"{current.num_steps:,} steps", f"{totals.num_seqs / seconds:,.1f} seqs/s"]
        log.log(DETAIL, f"{head} {', '.join(speeds)}")
        for name, (kind, total, _) in totals.scores.items():
            if kind == "tally" and total:
                log.warning(f"{head} {total:.0f} {name}.")
        for board in self._boards:
            scalars = {f"{current.dataset}/{name}": value for name, value in self.means(totals).items()}
            board.write(self._position.step, scalars, flush=True)

    def means(self, totals: Totals) -> Mapping[str, float]:
        return totals.means(with_exp=self._options.calculate_exp_loss)

    def _title(self) -> str:
        return f"Epoch {self._position.epoch}{self._of_epochs} {self._position.current.dataset}"

    def _scores(self, totals: Totals) -> list[str]:
        return [f"{name} {format_score(value)}" for name, value in self.means(totals).items()]

    def _timing(self) -> list[str]:
        seconds, done = self._position.current.seconds, self._position.current.complete_frac
        rest = [f"exp. remaining {self._remaining(done)}", f"complete {done:.2%}"] if done else []
        return [f"elapsed {_clock(seconds)}", *rest]

    def _remaining(self, done: float) -> str:
        return _clock(self._position.current.seconds * (1 - done) / done)

    def _memory(self) -> list[str]:
        if not self._options.log_memory_usage:
            return []
        host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        peaks = {"host": host, self._trainer.device: self._trainer.peak_device_memory()}
        return [f"mem_usage:{place} {size / 2**30:.2f}GB" for place, size in peaks.items() if size is not None]


def format_score(value: float) -> str:
    """With four digits, so that a column of scores keeps its shape."""
    return f"{value:#.4g}".removesuffix(".") if value else "0"


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=int(seconds)))
