"""The options that define the model and its steps."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from seqloom_engine.config.schema import Function, option

_STEP = ("model", "extern_data")
_PASS = ("epoch", "step", "model", "dataset_name")


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """Model and steps

    [Training](training.md#the-step-functions) shows how these work together.
    """

    get_model: Function | None = option(
        None,
        "Builds the model: an `sl.Module` or, on torch, a `torch.nn.Module`. It may be the model's class.",
        arguments=("epoch", "step", "device"),
    )
    extern_data: Mapping[str, Any] | None = option(
        None,
        "For each key of the data that the steps get, the keywords of `sl.Tensor`. The batch dim comes first, and the "
        "dtype follows the data. Frames of one value, such as mono audio, need no dim for it.",
    )
    train_step: Function | None = option(
        None, "Marks the losses of a batch. It also evaluates.", arguments=_STEP, may_go_unused=True
    )
    forward_step: Function | None = option(
        None,
        "Marks the outputs of a batch, for `seqloom forward` and `seqloom export`.",
        arguments=_STEP,
        may_go_unused=True,
    )
    model_outputs: Mapping[str, Any] | None = option(
        None, "For each output, the keywords of `sl.Tensor`. What `forward_step` marks then has to match."
    )
    forward_callback: Any = option(
        None,
        "Takes the outputs of each sequence, as the [ready-made writers](scoring.md#writing-outputs) do.",
        accepts="a `ForwardCallback`, or a function that returns one",
    )
    startup_callback: Function | None = option(
        None, "Called first, with the dict of the config's entries. It may change them.", arguments=("config",)
    )
    shutdown_callback: Function | None = option(
        None,
        "Called when a command has finished or a signal has stopped it, and by `Engine.close()`.",
        arguments=("model",),
    )
    epoch_start: Function | None = option(
        None, "Called before each pass through a dataset, and again when that pass is resumed.", arguments=_PASS
    )
    epoch_end: Function | None = option(None, "Called after each pass through a dataset.", arguments=_PASS)
