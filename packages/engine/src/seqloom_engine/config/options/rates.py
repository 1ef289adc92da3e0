"""The options that decide the learning rate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from seqloom_engine.config.schema import Alias, Function, option

Control = Literal["constant", "newbob", "newbob_rel", "newbob_relative", "newbob_abs", "newbob_multi_epoch"]


@dataclass(frozen=True, kw_only=True)
class RateOptions:
    """Learning rate

    An epoch's rate is that of the learning-rate file, or else that of `learning_rates`, or else what
    `learning_rate_control` makes of the previous one. `dynamic_learning_rate` then has the last word.
    """

    learning_rate: float | None = option(
        None, "The first epoch's rate. Training needs this, `learning_rates` or `dynamic_learning_rate`.", minimum=0
    )
    learning_rates: Sequence[float] | Mapping[int, float] | None = option(
        None, "The rates from epoch 1 on, or by epoch. The last one stays.", minimum=0
    )
    dynamic_learning_rate: Function | None = option(
        None,
        "Gives each step's rate from the epoch's. `epoch_continuous` goes from 0 to 1 in the first epoch, and is None "
        "if the dataset cannot tell.",
        arguments=("global_train_step", "epoch", "epoch_continuous", "learning_rate"),
        may_go_unused=True,
    )
    learning_rate_file: str | None = option(
        None,
        "[Records](formats.md#the-learning-rate-file) each epoch's rate and scores. Unless the config sets it, if only "
        "to None, it is `MODEL.learning_rates`.",
    )
    recorded_scores: Sequence[str] | None = option(
        None,
        "Record only the losses whose names begin like one of these, as `DATASET_NAME`. By default all are recorded, "
        "as `DATASET_loss_NAME`.",
    )
    learning_rate_control: Control = option(
        "constant",
        "The newbob rules decay the rate if the score has improved too little, and else grow it. They go by the last "
        "relative change (the first three), the last absolute one, or the mean of several relative ones.",
    )
    learning_rate_control_error_measure: str | Sequence[str] | None = option(
        None, "The score to follow, or a list of candidates. By default it is the first key that starts with `dev_`."
    )
    learning_rate_decay: float | Function = option(
        0.5,
        "The factor of a decay, or a function from the old rate to the new.",
        minimum=0,
        aliases=[Alias("newbob_learning_rate_decay")],
    )
    learning_rate_growth: float | Function = option(
        1.0,
        "The factor of growth, or a function from the old rate to the new.",
        minimum=0,
        aliases=[Alias("newbob_learning_rate_growth")],
    )
    min_learning_rate: float = option(0, "The floor of a decay.", minimum=0)
    learning_rate_control_min_num_epochs_per_new_lr: int = option(0, "Hold each rate at least so long.", minimum=0)
    learning_rate_control_relative_error_relative_lr: bool = option(
        False, "Divide a relative change by the rate's share of `learning_rate`."
    )
    newbob_relative_error_threshold: float = option(-0.01, "The relative change above which the rate decays.")
    newbob_relative_error_div_by_old: bool = option(False, "A change is relative to the older score, not the newer.")
    newbob_error_threshold: float = option(-0.01, "The absolute change above which `newbob_abs` decays the rate.")
    newbob_multi_num_epochs: int = option(5, "The number of changes that `newbob_multi_epoch` averages.", minimum=1)
    newbob_multi_update_interval: int | None = option(
        None,
        "The epochs between the decisions of `newbob_multi_epoch`, by default `newbob_multi_num_epochs`.",
        minimum=1,
    )
    newbob_relative_error_grow_threshold: float | None = option(
        None, "`newbob_multi_epoch` grows the rate only below this change, by default the threshold of decay."
    )
