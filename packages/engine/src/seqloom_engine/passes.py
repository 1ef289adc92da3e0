"""Going through a dataset batch by batch, with all ranks in step."""

import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from seqloom.errors import DataError
from seqloom.training import Feed, Step, StepInfo, Trainer
from seqloom_engine.callback import ForwardCallback
from seqloom_engine.config.options import Options
from seqloom_engine.config.schema import Function
from seqloom_engine.failures import naming_modules
from seqloom_engine.feeds import FeedSource
from seqloom_engine.position import TRAIN, Position, Totals
from seqloom_engine.rates.keys import keyed_scores
from seqloom_engine.reporting.reporter import Reporter
from seqloom_engine.saving import Saver, Wish
from seqloom_engine.seeds import derive_seed, seed_host
from seqloom_engine.splitting import in_parts


class _Standing(NamedTuple):
    """What a rank tells the others before each batch."""

    has_batch: bool
    complete_frac: float | None
    wish: Wish | None


def _nothing_left(source: FeedSource, epoch: int, standings: list[_Standing]) -> DataError:
    empty = [str(rank) for rank, standing in enumerate(standings) if not standing.has_batch]
    ranks = "any rank" if len(empty) == len(standings) else f"rank {', '.join(empty)}"
    names = ("min_seq_length", "max_seq_length", "min_chunk_size", "buckets")
    filters = ", ".join(f"{name}={value!r}" for name in names if (value := getattr(source.batching, name)))
    return DataError(
        f"In epoch {epoch}, the dataset {source.name!r} has no sequence for {ranks}"
        + (f" after filtering with {filters}." if filters else ".")
    )


class Passes:
    """Runs passes, and keeps ``position.current`` up to date. A pass starts wherever that says."""

    def __init__(
        self, options: Options, trainer: Trainer, position: Position, reporter: Reporter, saver: Saver | None = None
    ):
        self._options, self._trainer, self._position = options, trainer, position
        self._reporter, self._saver = reporter, saver

    def run(
        self, source: FeedSource, process: Callable[[Feed, StepInfo], Totals], *, trains: bool = False
    ) -> dict[str, float]:
        """Call ``process`` on each remaining batch. Returns the scores of the whole pass, over all ranks."""
        position, current, group = self._position, self._position.current, self._trainer.group
        if self._options.reset_dev_memory_caches:
            self._trainer.free_cached_memory()
        self._trainer.start_pass(training=trains)
        self._call_hook(self._options.epoch_start)
        with self._reporter.showing_progress(), source.batches(position.epoch, current) as batches:
            while True:
                began, rate = time.perf_counter(), position.learning_rate if trains else None
                batch = next(batches, None)
                feed = None if batch is None else source.feeder(batch)
                waited = time.perf_counter() - began

                wish = self._saver.wish() if self._saver else None
                standings = group.gather(_Standing(batch is not None, batch.complete_frac if batch else 1.0, wish))
                if self._is_over(standings):
                    break
                if self._saver:
                    self._saver.between_batches([standing.wish for standing in standings if standing.wish])
                if not all(standing.has_batch for standing in standings):
                    feed = self._filled_up(feed)
                assert feed is not None

                current.complete_frac = self._joint_progress(standings)
                with naming_modules(self._trainer.named_modules):
                    totals = process(feed, self._step_info(trains))
                current.totals.add(totals)
                current.cursor = batch.cursor if batch else current.cursor
                current.num_steps += 1
                current.seconds += (seconds := time.perf_counter() - began)
                current.seconds_waiting += waited
                self._reporter.step(feed, totals, seconds, rate)
        source.dataset.finish_epoch()
        if not current.num_steps:
            raise _nothing_left(source, position.epoch, standings)
        totals = Totals()
        for of_rank in group.gather(current.totals):
            totals.add(of_rank)
        self._reporter.summary(totals)
        self._call_hook(self._options.epoch_end)
        return keyed_scores(self._options, source.name, self._reporter.means(totals))

    def evaluate(self, source: FeedSource, step: Step) -> dict[str, float]:
        def process(feed: Feed, info: StepInfo) -> Totals:
            parts = in_parts(self._trainer, partial(self._trainer.eval_step, step), feed, info)
            return Totals.of_batch(feed, [scores for _, scores in parts])

        return self.run(source, process)

    def forward(self, source: FeedSource, step: Step, callback: ForwardCallback) -> None:
        def process(feed: Feed, info: StepInfo) -> Totals:
            for part, outputs in in_parts(self._trainer, partial(self._trainer.forward_step, step), feed, info):
                for tag, sequence in zip(part.tags.tolist(), outputs.sequences(len(part)), strict=True):
                    callback.process_seq(seq_tag=tag, outputs=sequence)
            return Totals.of_batch(feed)

        callback.init(model=self._trainer.model)
        self.run(source, process)
        callback.finish()

    def _step_info(self, trains: bool) -> StepInfo:
        position, group = self._position, self._trainer.group
        numbers = [position.epoch, position.step, self._options.random_seed, *([group.rank] if group.size > 1 else [])]
        if not trains:
            numbers.append(position.current.num_steps)  # Only training advances the global step.
        seed_host(seed := derive_seed(*numbers))
        return StepInfo(epoch=position.epoch, step=position.step, seed=seed, train_flag=trains)

    @property
    def _is_one_batch(self) -> bool:
        """Whether the ranks' batches are the parts of one, as opposed to independent batches."""
        distribution = self._trainer.group.distribution
        return distribution is None or distribution.joint_batch or self._position.current.dataset != TRAIN

    def _is_over(self, standings: list[_Standing]) -> bool:
        return not (any if self._is_one_batch else all)(standing.has_batch for standing in standings)

    def _joint_progress(self, standings: list[_Standing]) -> float | None:
        shares = [standing.complete_frac for standing in standings]
        known = [share for share in shares if share is not None]
        return statistics.fmean(known) if len(known) == len(shares) else None

    def _filled_up(self, feed: Feed | None) -> Feed:
        """This rank's feed or, since the others wait for it in their collectives, a sequence of theirs as a filler."""
        samples = self._trainer.group.gather(feed and feed.select([0]))
        return feed or replace(next(sample for sample in samples if sample), filler=True)

    def _call_hook(self, hook: Function | None) -> None:
        if hook is not None:
            position, model = self._position, self._trainer.model
            hook(epoch=position.epoch, step=position.step, model=model, dataset_name=position.current.dataset)
