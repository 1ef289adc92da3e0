"""The options that decide what a run shows of itself."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from seqloom_engine.config.schema import Alias, Keys, option


@dataclass(frozen=True, kw_only=True)
class TensorBoardKeys(Keys):
    """Other keys have no effect."""

    takes_others = True
    log_dir: str | None = option(None, "The folder of the event files, by default `MODEL.tensorboard`.")


@dataclass(frozen=True, kw_only=True)
class ProfileKeys(Keys):
    """The last five go to `torch.profiler.profile`. An empty dict profiles nothing, like False."""

    exit_after_profile: bool = option(True, "End the training, with no snapshot, once the trace is written.")
    schedule: Mapping[str, int] | None = option(
        None, "The steps to `skip_first`, `wait`, `warmup` and be `active`. Without it they are 10, 5, 3 and 3."
    )
    activities: Collection[Any] | None = option(None, "What to watch, by default all that is available.")
    profile_memory: bool = option(True, "Record allocations.")
    record_shapes: bool = option(True, "Record the shapes of operands.")
    with_flops: bool = option(True, "Estimate the operations of matrix products and convolutions.")
    with_stack: bool = option(True, "Record the lines of code.")


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    """Reports

    [Training](training.md#the-log) explains the lines of the log.
    """

    log: str | Sequence[str] = option((), "Files that get the log, besides standard output.")
    log_verbosity: int | Sequence[int] = option(
        3,
        "1 shows only warnings, 3 each epoch, 4 also the model and the throughput, and 5 every step. Of a list, the "
        "highest counts.",
    )
    log_batch_size: bool = option(False, "Add the batch's sizes to a step's line.")
    log_grad_norm: float | bool = option(
        False, "Report the joint norm of the gradient as the score `grad_norm:p2`, or that of this order.", minimum=0
    )
    log_memory_usage: bool = option(
        False,
        "Report the peak memory of host and device.",
        aliases=[Alias("torch_log_memory_usage"), Alias("watch_memory")],
    )
    calculate_exp_loss: bool = option(False, "Also report the exponential of each loss, as `NAME:exp`: a perplexity.")
    use_tensorboard: bool = option(
        False, "Write the scores of each step and pass for TensorBoard. Needs the package `tensorboard`."
    )
    tensorboard_opts: TensorBoardKeys | None = option(None, "The settings of `use_tensorboard`.")
    wandb_opts: Mapping[str, Any] | None = option(
        None,
        "Send the scores to Weights & Biases, with these keywords of `wandb.init`; with a fixed `id`, a restart goes "
        "on in the same run. Needs the package `wandb`.",
    )
    torch_profile: ProfileKeys | Literal[False] = option(
        False,
        "On torch, profile some training steps. The Chrome trace goes to `torch_profile.json` in the working "
        "directory, or to `torch_profile.rankN.json`.",
    )
    use_lovely_tensors: bool = option(False, "Print torch's tensors as summaries, if `lovely-tensors` is installed.")
