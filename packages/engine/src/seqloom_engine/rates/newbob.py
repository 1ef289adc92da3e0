"""The rules that lower or raise the learning rate by the scores of past epochs."""

import functools
import itertools
import math
import statistics
from collections.abc import Mapping

from seqloom_engine.config.options import Options
from seqloom_engine.config.schema import Function
from seqloom_engine.rates.file import EpochData


class Newbob:
    """Derives an epoch's rate from the epochs before it, by the rule that ``learning_rate_control`` names."""

    def __init__(self, options: Options, base_rate: float):
        rules = {
            "constant": lambda epoch, past: None,
            "newbob": self._relative,
            "newbob_rel": self._relative,
            "newbob_relative": self._relative,
            "newbob_abs": self._absolute,
            "newbob_multi_epoch": self._multi_epoch,
        }
        self._options, self._base_rate = options, base_rate
        self._should_decay = rules[options.learning_rate_control]

    def rate(self, epoch: int, epochs: Mapping[int, EpochData]) -> float:
        options = self._options
        past = [data for number, data in sorted(epochs.items()) if number < epoch and data.learning_rate is not None]
        rate = past[-1].learning_rate if past else self._base_rate
        assert rate is not None
        hold = options.learning_rate_control_min_num_epochs_per_new_lr
        if hold > 1 and (len(past) < hold or any(data.learning_rate != rate for data in past[-hold:])):
            return rate
        match self._should_decay(epoch, past):
            case None:
                return rate
            case True:
                return max(_scaled(rate, options.learning_rate_decay), options.min_learning_rate)
        return _scaled(rate, options.learning_rate_growth)

    # Each rule says whether to decay (True), to grow (False) or to keep the rate (None).

    def _relative(self, epoch: int, past: list[EpochData]) -> bool | None:
        change = self._relative_change(*past[-2:]) if len(past) > 1 else None
        return None if change is None else change > self._options.newbob_relative_error_threshold

    def _absolute(self, epoch: int, past: list[EpochData]) -> bool | None:
        errors = self._errors(*past[-2:]) if len(past) > 1 else None
        return None if errors is None else errors[1] - errors[0] > self._options.newbob_error_threshold

    def _multi_epoch(self, epoch: int, past: list[EpochData]) -> bool | None:
        options = self._options
        interval = options.newbob_multi_update_interval or options.newbob_multi_num_epochs
        if interval > 1 and epoch % interval != 1:
            return None
        pairs = itertools.pairwise(past[-options.newbob_multi_num_epochs - 1 :])
        changes = [self._relative_change(*pair) for pair in pairs]
        if not changes or None in changes:
            return None
        mean = statistics.fmean(change for change in changes if change is not None)
        if mean > options.newbob_relative_error_threshold:
            return True
        grow_below = options.newbob_relative_error_grow_threshold
        return False if mean < (options.newbob_relative_error_threshold if grow_below is None else grow_below) else None

    def _relative_change(self, old: EpochData, new: EpochData) -> float | None:
        if (errors := self._errors(old, new)) is None:
            return None
        difference = errors[1] - errors[0]
        divisor = abs(errors[0] if self._options.newbob_relative_error_div_by_old else errors[1])
        if self._options.learning_rate_control_relative_error_relative_lr and new.learning_rate and self._base_rate:
            divisor *= new.learning_rate / self._base_rate
        return difference / divisor if divisor else math.copysign(math.inf, difference) if difference else 0.0

    def _errors(self, old: EpochData, new: EpochData) -> tuple[float, float] | None:
        key = self.error_key(old.scores)
        if key is None or key != self.error_key(new.scores):
            return None
        return old.scores[key], new.scores[key]

    @functools.cached_property
    def measures(self) -> list[str]:
        """The score keys that the config asks for."""
        measure = self._options.learning_rate_control_error_measure or ()
        return [
            name + ending for name in ([measure] if isinstance(measure, str) else measure) for ending in ("", "_output")
        ]

    def error_key(self, scores: Mapping[str, float]) -> str | None:
        """The score that the rule goes by."""
        keys = sorted(scores)
        candidates = [
            *self.measures,
            "dev_score",
            "dev_score_output",
            *(key for key in keys if key.startswith("dev_score_output/")),
            *(key for key in keys if key.startswith("dev_")),
            "train_score",
            "train_score_output",
            *keys,
        ]
        return next((key for key in candidates if key in scores), None)


def _scaled(rate: float, factor: float | Function) -> float:
    return float(factor(rate) if callable(factor) else rate * factor)
