"""The options that decide where and how a run computes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from seqloom.training import Compilation, Distribution
from seqloom_engine.config.schema import Alias, Keys, option


@dataclass(frozen=True, kw_only=True)
class CompileKeys(Keys):
    """[Compiling](compiling.md) says what a compiled step can do."""

    max_compilations: int | None = option(
        Compilation.max_compilations,
        "For the training step, and as many for evaluation: by default 4, and on TensorFlow 32. Other batches run "
        "without, after one warning.",
        minimum=1,
    )
    backend: str = option(
        Compilation.backend, "On torch, one of `torch.compile`'s. On the CPU, inductor needs a C++ compiler."
    )
    cuda_graphs: bool = option(Compilation.cuda_graphs, "On torch, [record CUDA graphs](compiling.md#on-a-gpu).")


@dataclass(frozen=True, kw_only=True)
class ScalerKeys(Keys):
    """They mean what they do in torch's `GradScaler`, on every backend."""

    init_scale: float = option(65536.0, "The first factor on the loss.", minimum=0)
    backoff_factor: float = option(0.5, "Lowers it after an overflow, whose update is skipped.", minimum=0, maximum=1)
    growth_factor: float = option(2.0, "Raises it after a run of updates without one.", minimum=1)
    growth_interval: int = option(2000, "The length of that run.", minimum=1)
    enabled: bool = option(True, "False turns the scaling off.")


@dataclass(frozen=True, kw_only=True)
class DistributedKeys(Keys):
    """Other keys are ignored with a warning."""

    takes_others = True
    reduce_type: Literal["grad", "param", "shard"] = option(
        Distribution.reduce_type,
        '`"grad"` combines the gradients, as DDP does. On torch, `"shard"` is FSDP2, and `"param"` averages the '
        "parameters now and then, so that each rank normalises its own losses.",
    )
    param_sync_step: int = option(Distribution.param_sync_step, "The updates between two such averagings.", minimum=1)
    joint_batch: bool = option(
        Distribution.joint_batch,
        "The ranks' batches act as one. False averages the ranks' own gradients, and ends the epoch when any rank "
        "runs out of data.",
    )
    dataset_distribution: Literal["shard", "random_seed_offset"] = option(
        "shard", "The ranks share out the training data, or each reads all of it in an order of its own."
    )
    timeout_sec: float = option(Distribution.timeout_sec, "How long a rank waits for the others.", minimum=1)
    options: Mapping[str, Any] | None = option(
        None, "On torch, keywords of DDP, such as `find_unused_parameters`, or of `fully_shard`."
    )
    class_: Any = option(None, "On torch, a replacement for DDP.", accepts="a class")
    backend: str | None = option(None, "On torch, the transport: by default NCCL between GPUs, and else Gloo.")


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """Backend and process

    A backend refuses an option that it cannot honour.
    """

    backend: str | None = option(
        None, "One of those that `seqloom backends` lists. By default it is torch, or else another that is installed."
    )
    device: str | None = option(
        None, '`"cpu"`, `"gpu"` or `"cuda:N"`; by default a GPU if there is one. The variable `PT_DEVICE` overrides it.'
    )
    random_seed: int = option(
        42, "Seeds the backend, `random` and `numpy.random` before the model is built and before each step."
    )
    packing: bool | Literal["auto"] = option(
        "auto", 'Whether layers [skip the padding](dims.md). `"auto"` does where that saves time.'
    )
    trace: bool = option(
        True, "False runs steps eagerly, on TensorFlow too and despite `compile`: for steps with effects in Python."
    )
    compile: CompileKeys | Literal[False] = option(
        False,
        "Compile the training and evaluation steps.",
        aliases=[Alias("torch_cuda_graph", "any dict, which turns `cuda_graphs` on")],
    )
    mixed_precision: Literal["bfloat16", "float16"] | None = option(
        None,
        "Compute in this dtype where that is safe. The parameters keep theirs.",
        aliases=[Alias("torch_amp", "the dtype, or a dict of `dtype` and `grad_scaler`")],
    )
    grad_scaler: ScalerKeys | Literal[False] = option(
        False, "Scale the loss dynamically. That is on for float16 unless the config sets this option, if only to None."
    )
    default_float_dtype: Literal["float32", "float64", "bfloat16", "float16"] | None = option(
        None, "The dtype of the parameters and of float inputs."
    )
    overlap_transfers: bool = option(False, "On torch, copy a batch to the GPU while the last step still runs.")
    reset_dev_memory_caches: bool = option(False, "Before each pass, free the GPU memory that torch has cached.")
    PYTORCH_CUDA_ALLOC_CONF: str | None = option(None, "Sets that variable, except with `distributed`.")
    distributed: DistributedKeys | Literal[False] = option(
        False,
        "Train in [several processes](long-runs.md#several-processes). An empty dict turns that on too.",
        aliases=[Alias("torch_distributed")],
    )
    use_train_proc_manager: bool = option(
        False, "`seqloom train` works in a child process, and [restarts](long-runs.md#stopping-and-resuming) it."
    )
    stop_for_resubmission_when_low_time_left: bool = option(
        False, "Under Slurm, save and stop five minutes before `SLURM_JOB_END_TIME`."
    )
    dry_run: bool = option(False, "Write no checkpoint, log or other file of the run.")
    task: str = option(
        "train",
        "What `python -m returnn` does: `train`, `forward`, `eval`, `nop`, `nop_init_net_train`, `initialize_model` "
        "(writes epoch 0), `cleanup_old_models`, or `config:NAME` and `optional-config:NAME` (call that function). "
        "The `seqloom` commands set it, for configs that read it.",
    )
