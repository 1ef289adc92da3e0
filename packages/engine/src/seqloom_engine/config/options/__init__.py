"""The schema of a config. ``docs/options.md`` is generated from it: ``seqloom options --markdown``.

Each group is a dataclass, whose docstring is its heading and its introduction on that page.
"""

from dataclasses import dataclass
from typing import Any

from seqloom.errors import ConfigError
from seqloom_engine.config.options.batches import BatchOptions
from seqloom_engine.config.options.checkpoints import CheckpointOptions
from seqloom_engine.config.options.data import DataOptions
from seqloom_engine.config.options.model import ModelOptions
from seqloom_engine.config.options.rates import RateOptions
from seqloom_engine.config.options.reports import ReportOptions
from seqloom_engine.config.options.run import RunOptions
from seqloom_engine.config.options.updates import UpdateOptions

_NEEDED_AS = {
    "get_model": "the function that builds the model",
    "train_step": "the function that marks the losses",
    "forward_step": "the function that marks the outputs",
    "forward_callback": "the ForwardCallback that takes the outputs",
    "extern_data": "the dims and dtype of each input, by key",
    "train": "the dataset to train on",
    "optimizer": 'for instance {"class": "adamw"}',
    "model": "the prefix of the checkpoints",
    "learning_rate_file": "the record of rates and scores, which a native config names after its model",
}


@dataclass(frozen=True, kw_only=True)
class Options(
    ModelOptions, DataOptions, BatchOptions, UpdateOptions, RateOptions, CheckpointOptions, ReportOptions, RunOptions
):
    """A config's entries, checked. Its functions are wrapped so that they take all of their ``arguments``."""

    def required(self, name: str) -> Any:
        """The value of an option that the task at hand cannot do without."""
        if (value := getattr(self, name)) is None:
            raise ConfigError(f"The config lacks {name}: {_NEEDED_AS[name]}.")
        return value

    @property
    def last_epoch(self) -> int:
        return max(self.num_epochs, self.load_epoch or 0)


GROUPS = Options.__bases__
