"""The epoch loop."""

import math
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from seqloom.errors import ConfigError, SeqloomError
from seqloom.training import Feed, Step, StepInfo, Trainer
from seqloom_engine import __version__
from seqloom_engine.config.conversions import update_rule
from seqloom_engine.config.options import Options
from seqloom_engine.feeds import FeedSource
from seqloom_engine.log import DETAIL, log
from seqloom_engine.passes import Passes
from seqloom_engine.position import TRAIN, Pass, Position, Totals
from seqloom_engine.rates.history import History
from seqloom_engine.rates.schedule import Schedule
from seqloom_engine.reporting.board import Board, TensorBoard, WandbBoard
from seqloom_engine.reporting.profile import TrainBatch, profiled
from seqloom_engine.reporting.reporter import Reporter
from seqloom_engine.saving import Saver
from seqloom_engine.seeds import derive_seed
from seqloom_engine.splitting import train_in_parts
from seqloom_engine.storage.atomic import together
from seqloom_engine.storage.start import Start


class DivergenceError(SeqloomError, FloatingPointError):
    """A loss or the gradient is no longer finite."""


@dataclass(frozen=True)
class TrainingData:
    step: Step
    train: FeedSource
    evaluation: Sequence[FeedSource]


class Training:
    """Takes a loaded trainer from ``position`` to the end of the last epoch."""

    def __init__(
        self, options: Options, trainer: Trainer, position: Position, history: History, data: TrainingData, start: Start
    ):
        self._options, self._trainer, self._position = options, trainer, position
        self._history, self.data = history, data
        self._norm_order = update_rule(options).log_grad_norm
        self._schedule = Schedule(options, trainer, position, history)
        saves = options.model and not options.dry_run
        self._saver = Saver(options, trainer, position, history, start) if saves else None

    def run(self) -> None:
        position = self._position
        with ExitStack() as stack:
            if self._saver:
                stack.enter_context(self._saver.interruption.listening())
                self._saver.make_way()
            boards = [stack.enter_context(closing(board)) for board in self._open_boards()]
            reporter = Reporter(self._options, self._trainer, position, boards, is_training=True)
            passes = Passes(self._options, self._trainer, position, reporter, self._saver)
            train_batch: TrainBatch = self._train_batch
            if self._options.torch_profile and not self._options.dry_run:
                train_batch = stack.enter_context(profiled(train_batch, self._trainer, self._options.torch_profile))
            while position.epoch <= self._options.last_epoch:
                if position.current.dataset == TRAIN:
                    self._train_epoch(passes, train_batch)
                self._evaluate(passes)
                if self._saver:
                    self._saver.clean_up()
                if position.epoch == self._options.last_epoch:
                    break
                position.epoch, position.current = position.epoch + 1, Pass(TRAIN)
            if self._saver:
                self._saver.after_last_batch()
        checkpoint = self._saver and self._saver.latest_checkpoint
        saved = f" The checkpoint is {checkpoint}." if checkpoint else ""
        log.info(f"Finished training at epoch {position.epoch}, global train step {position.step}.{saved}")

    def _record(self, scores: dict[str, float]) -> None:
        """Add to the scores of the current epoch."""
        self._history.entry(self._position.epoch).scores.update(scores)
        with together(self._trainer.group):
            if self._trainer.group.rank == 0 and not self._options.dry_run:
                self._history.save()

    def _train_epoch(self, passes: Passes, train_batch: TrainBatch) -> None:
        position, trainer = self._position, self._trainer
        first_step = position.step - position.current.num_steps
        self._schedule.apply()
        if position.current.num_steps:
            log.info(f"Epoch {position.epoch} goes on after its first {position.current.num_steps} batches")
        else:
            position.first_rate = position.learning_rate
            log.log(
                DETAIL,
                f"Epoch {position.epoch} starts at global train step {first_step}, "
                f"learning rate {position.first_rate:.6g}",
            )
        scores = passes.run(self.data.train, train_batch, trains=True)
        if not self._options.accum_grad_across_epochs or trainer.group.size > 1:
            trainer.end_epoch()
            position.pending_batches = 0
        position.invalid_updates = 0

        entry = self._history.entry(position.epoch)
        entry.scores = {}
        entry.meta = {
            "global_train_step": first_step,
            "global_train_step_end": position.step,
            "epoch_num_train_steps": position.current.num_steps,
            "epoch_train_time_secs": round(position.current.seconds),
            "effective_learning_rate": position.first_rate,
            "device": trainer.device,
            "distributed": trainer.group.size if trainer.group.distribution else None,
            "hostname": socket.gethostname(),
            "time": time.strftime("%Y-%m-%d-%H-%M-%S (UTC%z)"),
            "seqloom": f"{__version__} on {trainer.backend.name}",
        }
        self._record(scores)
        if self._saver:
            self._saver.save_epoch()

    def _train_batch(self, feed: Feed, info: StepInfo) -> Totals:
        position = self._position
        count = self._batches_per_update()
        done = position.step % count if self._options.accum_grad_across_epochs else position.pending_batches
        update_follows = done + 1 >= count
        parts = train_in_parts(self._trainer, self.data.step, feed, info, update_follows=update_follows)
        totals = Totals.of_batch(feed, parts)
        if self._options.stop_on_nonfinite_train_score:
            self._refuse_nonfinite(totals, feed)
        position.pending_batches += 1
        if update_follows:
            self._update(totals)
        position.step += 1
        self._schedule.apply()
        return totals

    def _update(self, totals: Totals) -> None:
        position, allowed = self._position, self._options.num_allowed_consec_invalid_gradient_steps
        norm = self._trainer.update(derive_seed(position.step, self._options.random_seed))
        position.pending_batches = 0
        if norm is None:
            return
        if math.isfinite(norm):
            position.invalid_updates = 0
            if self._norm_order:
                totals.add_score(f"grad_norm:p{self._norm_order:g}", "error", norm, 1)
        elif allowed is not None:
            position.invalid_updates += 1
            if position.invalid_updates > allowed:
                raise DivergenceError(
                    f"The gradient was not finite in {position.invalid_updates} updates in a row, up to global step "
                    f"{position.step}, and num_allowed_consec_invalid_gradient_steps is {allowed}."
                )
            log.warning(f"The gradient at global step {position.step} is not finite, so that update is skipped.")

    def _batches_per_update(self) -> int:
        position, accumulation = self._position, self._options.accum_grad_multiple_step
        if not callable(accumulation):
            return accumulation
        count: int = accumulation(
            epoch=position.epoch, epoch_continuous=position.epoch_continuous, global_train_step=position.step
        )
        if not count >= 1:
            raise ConfigError(f"accum_grad_multiple_step must return at least 1, not {count!r}.")
        return count

    def _refuse_nonfinite(self, totals: Totals, feed: Feed) -> None:
        for name, (_, total, _) in totals.scores.items():
            if not math.isfinite(total):
                tags = ", ".join(map(repr, feed.tags[:10].tolist())) + (", ..." if len(feed) > 10 else "")
                raise DivergenceError(
                    f"The loss {name!r} is {total} in epoch {self._position.epoch}, global step {self._position.step}, "
                    f"on the sequences {tags}. A lower learning rate may help. "
                    "To go on regardless, set stop_on_nonfinite_train_score = False."
                )

    def _evaluate(self, passes: Passes) -> None:
        """Evaluate the current epoch on the datasets for which that has not been done."""
        position, sources = self._position, self.data.evaluation
        names = [source.name for source in sources]
        for source in sources[names.index(position.current.dataset) if position.current.dataset in names else 0 :]:
            if not self._history.is_evaluated(position.epoch, source.name):
                if position.current.dataset != source.name:
                    position.current = Pass(source.name)
                self._record(passes.evaluate(source, self.data.step))
        self._history.review_measure(position.epoch)

    def _open_boards(self) -> Iterator[Board]:
        options = self._options
        if options.dry_run or self._trainer.group.rank != 0:
            return
        if options.use_tensorboard:
            folder = options.tensorboard_opts and options.tensorboard_opts.log_dir
            yield TensorBoard(Path(folder or f"{options.model or 'run'}.tensorboard"), self._position.step)
        if options.wandb_opts is not None:
            yield WandbBoard(options.wandb_opts)
