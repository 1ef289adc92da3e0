"""The learning rate from step to step."""

from seqloom.errors import ConfigError
from seqloom.training import Trainer
from seqloom_engine.config.options import Options
from seqloom_engine.position import Position
from seqloom_engine.rates.history import History


class Schedule:
    """Passes the epoch's rate through ``dynamic_learning_rate``, and on to the trainer."""

    def __init__(self, options: Options, trainer: Trainer, position: Position, history: History):
        self._trainer, self._position, self._history = trainer, position, history
        self._dynamic = options.dynamic_learning_rate

    def apply(self) -> None:
        """Set the rate for the current position."""
        position = self._position
        rate = self._history.get_learning_rate_for_epoch(position.epoch)
        if self._dynamic:
            rate = self._dynamic(
                global_train_step=position.step,
                epoch=position.epoch,
                epoch_continuous=position.epoch_continuous,
                learning_rate=rate,
            )
            if rate is None or not rate >= 0:
                raise ConfigError(f"dynamic_learning_rate returned {rate!r} at global step {position.step}.")
        position.learning_rate = float(rate)
        self._trainer.set_learning_rate(position.learning_rate)
