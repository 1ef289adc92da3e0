"""The rates and scores of all epochs of a run."""

import math
from collections.abc import Mapping
from pathlib import Path

from seqloom.errors import CheckpointError, ConfigError, did_you_mean
from seqloom_engine.config.options import Options
from seqloom_engine.log import log
from seqloom_engine.rates.file import EpochData, read_rate_file, write_rate_file
from seqloom_engine.rates.keys import score_prefixes
from seqloom_engine.rates.newbob import Newbob


class History:
    """An epoch's rate is that of the rate file, else that of ``learning_rates``, else the controller's."""

    def __init__(self, options: Options):
        self._options = options
        self.path = Path(options.learning_rate_file) if options.learning_rate_file else None
        self._newbob = Newbob(options, 1.0 if options.learning_rate is None else options.learning_rate)
        listed = options.learning_rates or ()
        pairs = listed.items() if isinstance(listed, Mapping) else enumerate(listed, 1)
        self._planned = {epoch: float(rate) for epoch, rate in pairs}
        self._measure_is_reviewed = False
        self.epochs = {epoch: EpochData(rate) for epoch, rate in self._planned.items()}
        self._from_file = read_rate_file(self.path) if self.path and self.path.exists() else {}
        self.epochs |= self._from_file

    def get_learning_rate_for_epoch(self, epoch: int) -> float:
        """The rate of ``epoch``. Once it is decided, it stays."""
        data = self.epochs.setdefault(epoch, EpochData(None))
        if data.learning_rate is None:
            data.learning_rate = self._planned.get(epoch, self._newbob.rate(epoch, self.epochs))
        return data.learning_rate

    def get_epoch_error_dict(self, epoch: int) -> dict[str, float]:
        """The scores of ``epoch``, under keys such as ``dev_loss_ce``."""
        return self.epochs[epoch].scores if epoch in self.epochs else {}

    def is_evaluated(self, epoch: int, dataset_name: str) -> bool:
        prefixes = score_prefixes(self._options, dataset_name)
        return any(key.startswith(prefixes) for key in self.get_epoch_error_dict(epoch))

    def entry(self, epoch: int) -> EpochData:
        """The record of ``epoch``, to be filled in."""
        self.get_learning_rate_for_epoch(epoch)
        return self.epochs[epoch]

    def save(self) -> None:
        if self.path:
            write_rate_file(self.path, self.epochs)

    def review(self, finished_epoch: int) -> None:
        """Before training goes on after ``finished_epoch``, say where the file and the config disagree."""
        options = self._options
        if options.learning_rate is None and 1 not in self._planned and options.dynamic_learning_rate is None:
            raise ConfigError("The config lacks learning_rate, and learning_rates has none for epoch 1.")
        is_constant = options.learning_rate_control == "constant"
        if self.path and finished_epoch and not self.get_epoch_error_dict(finished_epoch):
            problem = f"Training resumes after epoch {finished_epoch}, but {self.path} has no scores for it."
            if not is_constant:
                raise CheckpointError(f"{problem} {options.learning_rate_control} needs them, so restore that file.")
            log.warning(problem)
        elif finished_epoch and not self.path and not is_constant:
            log.warning(f"Without a learning_rate_file, {options.learning_rate_control} forgets the past on resuming.")
        wanted = dict(self._planned)
        if options.learning_rate is not None and (not finished_epoch or (is_constant and not wanted)):
            wanted.setdefault(finished_epoch + 1, options.learning_rate)
        for epoch, rate in sorted(wanted.items()):
            if finished_epoch < epoch <= options.last_epoch and not math.isclose(
                rate, actual := self.get_learning_rate_for_epoch(epoch)
            ):
                remedy = "edit that file" if epoch in self._from_file else f"set learning_rates = {{{epoch}: {rate}}}"
                log.warning(
                    f"The config gives epoch {epoch} the learning rate {rate}, but the rate file {self.path} "
                    f"overrides that with {actual}. To change the rate, {remedy}. To start anew, change model."
                )
                break

    def review_measure(self, epoch: int) -> None:
        """Warn, once, if the score that the config wants the rate to follow does not exist."""
        measures, scores = self._newbob.measures, self.get_epoch_error_dict(epoch)
        if self._measure_is_reviewed or not measures or self._options.learning_rate_control == "constant":
            return
        self._measure_is_reviewed = True
        # A network's only loss is recorded without its layer's name, so "dev_score_output" is there as "dev_score".
        if (key := self._newbob.error_key(scores)) not in measures and f"{key}_output" not in measures:
            log.warning(
                f"learning_rate_control_error_measure names {measures[0]!r}, but there is no such score. "
                f"The rate follows {key!r}.{did_you_mean(measures[0], scores)}"
            )
