"""When and what a training saves: checkpoints after epochs, and snapshots between batches."""

import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from seqloom.training import Progress, Trainer
from seqloom_engine.config.conversions import batching_rules
from seqloom_engine.config.options import Options
from seqloom_engine.interruption import Interruption, RunStopped
from seqloom_engine.log import DETAIL, log
from seqloom_engine.position import TRAIN, Position
from seqloom_engine.rates.history import History
from seqloom_engine.storage.atomic import WriteError, set_aside, together, write_shared
from seqloom_engine.storage.cleanup import expendable_files
from seqloom_engine.storage.model_files import ModelFiles
from seqloom_engine.storage.snapshot import Snapshot, new_name, remove_snapshot
from seqloom_engine.storage.start import Start


class Wish(NamedTuple):
    """What one rank would like to do before the next batch. Signals and clocks differ, so the ranks have to agree."""

    stop_reason: str | None
    snapshot_is_due: bool


def snapshot_settings(options: Options, trainer: Trainer) -> dict[str, str]:
    """What must stay the same for a snapshot to be of use, as far as it can be compared between two processes."""
    distribution = trainer.group.distribution
    settings = {
        "backend": trainer.backend.name,
        "the number of processes": trainer.group.size,
        "reduce_type": distribution and distribution.reduce_type,
        **vars(batching_rules(options, TRAIN)),
        "batch_size_dev": options.batch_size_dev,
    }
    return {name: "a function" if callable(value) else str(value) for name, value in settings.items()}


class Saver:
    """Writes the files under the ``model`` prefix. All ranks call it together."""

    def __init__(self, options: Options, trainer: Trainer, position: Position, history: History, start: Start):
        assert options.model
        self._options, self._trainer, self._position, self._history = options, trainer, position, history
        self._group, self._files = trainer.group, ModelFiles(options.model, trainer.suffix)
        self._base_epoch = start.finished_epoch
        self._base_step = position.step if start.optimizer and not start.snapshot else None
        """The global step of the base epoch's files, if the state can still be theirs."""
        self._snapshot_is_ours = start.snapshot is not None
        """Otherwise it may be of an epoch beyond ``num_epochs``, and of use later."""
        self._last_saved = time.monotonic()
        self.interruption = Interruption(mind_time_limit=options.stop_for_resubmission_when_low_time_left)
        self._unusable = list(start.unusable) if self._group.rank == 0 else []

    @property
    def latest_checkpoint(self) -> Path | None:
        """The weights of the latest epoch that has any under the prefix."""
        return self._files.epochs_in_any_format().get(self._base_epoch)

    def make_way(self) -> None:
        """Rename the files of the progress that has to be made again."""
        while self._unusable:
            if (path := self._unusable.pop()).exists():
                log.warning(f"{path} is renamed to {set_aside(path).name}.")

    def wish(self) -> Wish:
        is_due = time.monotonic() - self._last_saved >= self._options.snapshot_interval_sec
        return Wish(self.interruption.reason, is_due)

    def between_batches(self, wishes: list[Wish]) -> None:
        """Save and stop if any rank wishes so, or only save if rank 0 finds that it is time."""
        position = self._position
        if reason := next((wish.stop_reason for wish in wishes if wish.stop_reason), None):
            self._snapshot()
            log.warning(
                f"Stopped by {reason} in epoch {position.epoch}, after {position.current.num_steps} batches of "
                f"{position.current.dataset}. Everything is saved. Run the same command to go on."
            )
            raise RunStopped
        if wishes[0].snapshot_is_due:
            try:
                self._snapshot()
            except WriteError as error:
                log.warning(f"{error} Training goes on, and tries again later.")

    def after_last_batch(self) -> None:
        """Stop for a signal that no further batch will notice, or else the program would carry on regardless."""
        if any(self._group.gather(self.interruption.was_signalled)):
            log.warning("Stopped by a signal at the end of the training. Everything is saved.")
            raise RunStopped

    def save_epoch(self) -> None:
        """Write the checkpoint of the epoch that has just been trained, if it is to have one."""
        epoch, files, trainer = self._position.epoch, self._files, self._trainer
        if epoch % self._options.save_interval and epoch != self._options.last_epoch:
            return
        for path in files.existing(epoch) if self._group.rank == 0 else ():
            log.warning(f"{path} is from an earlier training, and is renamed to {set_aside(path).name}.")
        # The weights come last, so that whoever waits for them finds a whole epoch.
        write_shared(self._group, files.optimizer(epoch), lambda path: trainer.save_optimizer(path, self._progress()))
        write_shared(self._group, files.weights(epoch), lambda path: trainer.save_weights(path, self._progress()))
        log.log(DETAIL, f"Saved {files.weights(epoch)}")
        self._base_epoch, self._last_saved = epoch, time.monotonic()
        self._base_step = None if self._position.pending_batches else self._position.step
        self._snapshot_is_ours = True

    def clean_up(self) -> None:
        """Remove what the epoch that has just been evaluated makes needless."""
        epoch, files = self._position.epoch, self._files
        with together(self._group):
            if self._group.rank != 0 or self._base_epoch != epoch:
                return
            if self._snapshot_is_ours:
                remove_snapshot(files)
            keys = self._options.cleanup_old_models
            needless = expendable_files(keys, files, self._history, epoch) if keys else []
            if not self._options.apply_cleanup_old_models_to_optim_states:
                # The one before the latest stays, in case the latest turns out to be damaged.
                needless += [files.optimizer(e) for e in [e for e in files.epochs() if e <= epoch][-3:-2]]
            for path in needless:
                with suppress(FileNotFoundError):
                    path.unlink()
                    log.log(DETAIL, f"Removed {path}")

    def _snapshot(self) -> None:
        self._last_saved, self._snapshot_is_ours = time.monotonic(), True
        names, positions = zip(*self._group.gather((new_name(), self._position)), strict=True)
        name = None if self._position.step == self._base_step else names[0]
        settings = snapshot_settings(self._options, self._trainer)
        if self._position.current.dataset == TRAIN:
            del settings["batch_size_dev"]
        Snapshot(self._files, self._base_epoch, settings, list(positions), name).write(self._trainer, self._progress())
        self._last_saved = time.monotonic()

    def _progress(self) -> Progress:
        return Progress(self._position.epoch, self._position.step, self._position.learning_rate)
