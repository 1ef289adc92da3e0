"""The options that turn gradients into updates."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from seqloom_engine.config.schema import REQUIRED, Function, Keys, option


@dataclass(frozen=True, kw_only=True)
class OptimizerKeys(Keys):
    """All other keys, such as `betas`, `eps` and `momentum`, go to the optimizer. The rate is `learning_rate`."""

    takes_others = True
    class_: Any = option(
        REQUIRED,
        'A name from `torch.optim` in any case, such as `"adamw"`, or `"lion"`. Or `"TfAdam"`: TensorFlow 1\'s Adam, '
        "with `betas`, `eps` and, for its Nadam, `nesterov`.",
        accepts="a string, or on torch a class",
    )
    weight_decay: float | None = option(
        None,
        "Spares the parameters whose names end in `bias`, and the modules below. Without it, the optimizer's own "
        "default holds for all parameters.",
        minimum=0,
    )
    weight_decay_modules_blacklist: Collection[Any] | None = option(
        None,
        'The classes to spare, or their names such as `"sl.LayerNorm"`. By default they are `"torch.nn.LayerNorm"` and '
        '`"torch.nn.Embedding"`.',
    )
    weight_decay_custom_include_check: Function | None = option(
        None,
        "Tells whether a parameter decays, or returns None to leave it to that rule.",
        arguments=("module", "rf_module", "full_param_name", "param"),
    )
    param_groups_custom: Function | None = option(
        None,
        "On torch, returns the parameter groups in place of that rule. A group may have a `learning_rate_multiplier`.",
        arguments=("model", "rf_model", "optimizer_class", "optimizer_opts"),
    )


@dataclass(frozen=True, kw_only=True)
class UpdateOptions:
    """Updates

    Noise and clipping act in the order of this table, and 0 turns each off.
    """

    num_epochs: int = option(5, "The last epoch. A higher `load_epoch` raises it.", minimum=0)
    optimizer: OptimizerKeys | Any = option(
        None, 'Such as `{"class": "adamw", "weight_decay": 0.01}`.', accepts="a dict, or its `class` alone"
    )
    accum_grad_multiple_step: int | Function = option(
        1,
        "The batches per update. Their gradients are summed, and those left at an epoch's end are dropped.",
        minimum=1,
        arguments=("epoch", "epoch_continuous", "global_train_step"),
    )
    accum_grad_across_epochs: bool = option(
        False,
        "Update whenever the global step reaches a multiple of `accum_grad_multiple_step`. In a single process, "
        "gradients left at an epoch's end then count in the next, though the checkpoint lacks them.",
    )
    gradient_noise: float = option(0, "The standard deviation of added normal noise.", minimum=0)
    gradient_clip: float = option(0, "The limit for each value.", minimum=0)
    gradient_clip_norm: float = option(0, "The limit for the L2 norm of each parameter's gradient.", minimum=0)
    gradient_clip_global_norm: float = option(0, "The limit for the joint L2 norm.", minimum=0)
    gradient_clip_raw_norm: bool = option(
        False,
        "Take the joint norm before the other stages and, in a single process, of the update's last batch alone.",
    )
    gradient_nan_inf_filter: bool = option(
        False,
        "Put 0 for each value that is not finite by now. A limit on a norm spreads one such value over all that it "
        "covers.",
    )
    num_allowed_consec_invalid_gradient_steps: int | None = option(
        None, "Skip up to this many updates in a row whose gradient is not finite, and fail at the next.", minimum=0
    )
    stop_on_nonfinite_train_score: bool = option(True, "Fail on a loss that is not finite.")
