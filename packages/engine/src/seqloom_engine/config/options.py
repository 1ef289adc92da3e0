"""The options that the engine honours, with their types and defaults. ``docs/training.md`` says what they do."""

import numbers
import os
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from seqloom.errors import ConfigError, did_you_mean
from seqloom.training import Compilation, Distribution, OptimizerSpec, TrainerOptions, UpdateRule
from seqloom_datasets import Batching
from seqloom_engine.config.aliases import translate_aliases

Function = Callable[..., Any]
Limit = float | Mapping[str, float]


def _at_least(minimum: int, default: Any) -> Any:
    return field(default=default, metadata={"minimum": minimum})


@dataclass(frozen=True, kw_only=True)
class Options:
    """A config's entries, checked. None stands for the default."""

    # The run
    task: str = "train"
    backend: str | None = None
    device: str | None = None
    random_seed: int = 42
    trace: bool = True
    compile: bool | Mapping[str, Any] = False
    overlap_transfers: bool = False
    default_float_dtype: str | None = None
    mixed_precision: str | None = None
    grad_scaler: Mapping[str, Any] | None = None
    distributed: Mapping[str, Any] | None = None
    PYTORCH_CUDA_ALLOC_CONF: str | None = None
    reset_dev_memory_caches: bool = False
    dry_run: bool = False

    # The config's functions
    get_model: Function | None = None
    train_step: Function | None = None
    forward_step: Function | None = None
    forward_callback: Any = None
    startup_callback: Function | None = None
    shutdown_callback: Function | None = None
    epoch_start: Function | None = None
    epoch_end: Function | None = None

    # Data
    extern_data: Mapping[str, Any] | None = None
    model_outputs: Mapping[str, Any] | None = None
    train: Any = None
    dev: Any = None
    eval: Any = None
    eval_datasets: Mapping[str, Any] | None = None
    forward_data: Any = "eval"
    batching: str | None = None
    sort_dataset: bool = True
    dataset_random_seed_offset: int | None = None
    use_dummy_datasets: bool = False
    check_data: bool = True
    file_cache_opts: Mapping[str, Any] | None = None
    num_workers: int = _at_least(0, 0)

    # Batches
    batch_size: Limit | Function | None = None
    batch_size_train: Limit | Function | None = None
    batch_size_dev: Limit | Function | None = None
    packed_batch_size: Limit | Function | None = None
    max_seqs: float | Function | None = None
    max_seq_length: Limit | None = None
    min_seq_length: Limit | None = None
    allow_skipping_seqs_in_forward: bool = False
    chunking: Any = None
    min_chunk_size: Limit = 0
    batch_buckets: Sequence[tuple[int, int]] | None = None
    batch_bucket_key: str = "data"
    online_shuffle_batches: int | Mapping[str, Any] | None = None
    batching_by_dataset: Mapping[str, Mapping[str, Any]] | None = None

    # Updates
    num_epochs: int = _at_least(0, 5)
    optimizer: Any = None
    accum_grad_multiple_step: int | Function = field(default=1, metadata={"minimum": 1})
    accum_grad_across_epochs: bool = False
    gradient_noise: float = _at_least(0, 0)
    gradient_clip: float = _at_least(0, 0)
    gradient_clip_norm: float = _at_least(0, 0)
    gradient_clip_global_norm: float = _at_least(0, 0)
    gradient_clip_raw_norm: bool = False
    gradient_nan_inf_filter: bool = False
    num_allowed_consec_invalid_gradient_steps: int | None = _at_least(0, None)
    stop_on_nonfinite_train_score: bool = True

    # Learning rates
    learning_rate: float | None = _at_least(0, None)
    learning_rates: Sequence[float] | Mapping[int, float] | None = None
    dynamic_learning_rate: Function | None = None
    learning_rate_file: str | None = None
    recorded_scores: Sequence[str] | None = None
    learning_rate_control: str = "constant"
    learning_rate_control_error_measure: str | Sequence[str] | None = None
    learning_rate_control_relative_error_relative_lr: bool = False
    learning_rate_control_min_num_epochs_per_new_lr: int = 0
    learning_rate_decay: float | Function = 0.5
    learning_rate_growth: float | Function = 1.0
    min_learning_rate: float = 0
    newbob_relative_error_threshold: float = -0.01
    newbob_relative_error_grow_threshold: float | None = None
    newbob_relative_error_div_by_old: bool = False
    newbob_error_threshold: float = -0.01
    newbob_multi_num_epochs: int = _at_least(1, 5)
    newbob_multi_update_interval: int | None = _at_least(1, None)

    # Files
    model: str | None = None
    save_interval: int = _at_least(1, 1)
    snapshot_interval_secs: float = _at_least(0, 300)
    stop_for_resubmission_when_low_time_left: bool = False
    use_train_proc_manager: bool = False
    cleanup_old_models: bool | Mapping[str, Any] = False
    apply_cleanup_old_models_to_optim_states: bool = False
    load: str | None = None
    load_epoch: int | None = None
    start_epoch: int | None = _at_least(1, None)
    resume_without_optimizer: bool = False
    import_model_train_epoch1: str | None = None
    preload_from_files: Mapping[str, Mapping[str, Any]] | None = None
    load_model_post_hooks: Sequence[Function] = ()
    allow_random_model_init: bool = False

    # Reports
    log: str | Sequence[str] = ()
    log_verbosity: int | Sequence[int] = 3
    log_batch_size: bool = False
    log_grad_norm: bool | float = False
    log_memory_usage: bool = False
    calculate_exp_loss: bool = False
    use_lovely_tensors: bool = False
    use_tensorboard: bool = False
    tensorboard_opts: Mapping[str, Any] | None = None
    wandb_opts: Mapping[str, Any] | None = None
    torch_profile: bool | Mapping[str, Any] = False

    @classmethod
    def parse(cls, entries: Mapping[str, Any]) -> "Options":
        """Check the entries that are options, and pass over the others."""
        entries = translate_aliases(entries)
        values = {}
        for option in fields(cls):
            if (value := entries.get(option.name)) is not None:
                values[option.name] = value = _conform(option.name, value, _accepted_types(option.type))
                if isinstance(value, int | float) and value < option.metadata.get("minimum", value):
                    raise ConfigError(f"{option.name} must be at least {option.metadata['minimum']}, not {value}.")
        return cls(**values)

    def required(self, name: str, meaning: str) -> Any:
        """The value of an option that the task at hand cannot do without."""
        if (value := getattr(self, name)) is None:
            raise ConfigError(f"The config lacks {name}: {meaning}.")
        return value

    @property
    def last_epoch(self) -> int:
        return max(self.num_epochs, self.load_epoch or 0)

    def trainer_options(self) -> TrainerOptions:
        if self.mixed_precision not in (None, "bfloat16", "float16"):
            raise ConfigError(f'Mixed precision must be "bfloat16" or "float16", not {self.mixed_precision!r}.')
        return TrainerOptions(
            device=self.device,
            trace=self.trace,
            compile=Compilation.parse(self.compile),
            overlap_transfers=self.overlap_transfers,
            default_float_dtype=self.default_float_dtype,
            mixed_precision=self.mixed_precision,
            grad_scaler=self.grad_scaler,
        )

    def update_rule(self) -> UpdateRule:
        optimizer = self.required("optimizer", 'for instance {"class": "adamw"}')
        return UpdateRule(
            optimizer=OptimizerSpec.parse(optimizer, self.learning_rate or 1.0),
            gradient_noise=self.gradient_noise,
            gradient_clip=self.gradient_clip,
            gradient_clip_norm=self.gradient_clip_norm,
            gradient_clip_global_norm=self.gradient_clip_global_norm,
            gradient_clip_raw_norm=self.gradient_clip_raw_norm,
            gradient_nan_inf_filter=self.gradient_nan_inf_filter,
            log_grad_norm=2 if self.log_grad_norm is True else self.log_grad_norm or 0,
            skip_nonfinite=self.num_allowed_consec_invalid_gradient_steps is not None,
        )

    def batching_rules(self, dataset_name: str) -> Batching:
        """The rules for "train", for an evaluation set, or for "forward"."""
        training = dataset_name == "train"
        size = self.batch_size_train if training else self.batch_size_dev
        shuffle = self.online_shuffle_batches if training else None
        own = (self.batching_by_dataset or {}).get(dataset_name, {})
        if not isinstance(own, Mapping):
            raise ConfigError(f"batching_by_dataset[{dataset_name!r}] must be a dict, not {own!r:.100}.")
        for key in own:
            check_choice(f"A key of batching_by_dataset[{dataset_name!r}]", key, [f.name for f in fields(Batching)])
        rules = Batching(
            batch_size=self.batch_size if size is None else size,
            packed_batch_size=self.packed_batch_size,
            max_seqs=self.max_seqs,  # type: ignore[arg-type]
            min_seq_length=self.min_seq_length,
            max_seq_length=self.max_seq_length,
            chunking=self.chunking or None,
            min_chunk_size=self.min_chunk_size,
            buckets=self.batch_buckets if training else None,
            bucket_key=self.batch_bucket_key,
            shuffle_batches=shuffle.get("buffer_size") if isinstance(shuffle, Mapping) else shuffle,
        )
        return replace(rules, **own)

    def score_prefixes(self, dataset_name: str) -> tuple[str, ...]:
        """How the keys of a dataset's scores begin."""
        return tuple(f"{dataset_name}_{beginning}" for beginning in self.recorded_scores or ("loss_",))

    def keyed_scores(self, dataset_name: str, scores: Mapping[str, float]) -> dict[str, float]:
        """A dataset's scores as the rate file has them."""
        head = f"{dataset_name}_" if self.recorded_scores else f"{dataset_name}_loss_"
        keyed = {head + name: value for name, value in scores.items()}
        return {key: value for key, value in keyed.items() if key.startswith(self.score_prefixes(dataset_name))}

    def distribution(self) -> Distribution | None:
        if self.distributed is None:
            return None
        extra = {key: value for key, value in self.distributed.items() if value is not None}
        extra.pop("dataset_distribution", None)
        known = {option.name: extra.pop(option.name) for option in fields(Distribution) if option.name in extra}
        check_choice("distributed['reduce_type']", known.get("reduce_type", "grad"), ("grad", "param", "shard"))
        return Distribution(**known, extra=extra)

    @property
    def shards_training_data(self) -> bool:
        """Whether the ranks share out the training data. Otherwise each reads all of it, in an order of its own."""
        choice = (self.distributed or {}).get("dataset_distribution", "shard")
        check_choice("distributed['dataset_distribution']", choice, ("shard", "random_seed_offset"))
        return bool(choice == "shard")


def check_choice(what: str, value: str, choices: typing.Collection[str]) -> None:
    """Raise unless ``value`` is one of ``choices``."""
    if value not in choices:
        raise ConfigError(
            f"{what} must be one of {', '.join(map(repr, choices))}, not {value!r}.{did_you_mean(str(value), choices)}"
        )


_TYPE_NAMES: dict[Any, str] = {
    bool: "True or False",
    int: "an integer",
    float: "a number",
    str: "a string",
    Mapping: "a dict",
    Sequence: "a list",
    Callable: "a function",
}


def _accepted_types(annotation: Any) -> tuple[Any, ...]:
    members = typing.get_args(annotation) if isinstance(annotation, types.UnionType) else (annotation,)
    return tuple(typing.get_origin(member) or member for member in members if member is not types.NoneType)


def _conform(name: str, value: Any, accepted: tuple[Any, ...]) -> Any:
    """``value`` as one of the accepted types, if it has that meaning: 1e4 is an integer, and a path a string."""
    if Any in accepted or (isinstance(value, bool) and bool in accepted):
        return value
    if isinstance(value, numbers.Real):
        if float in accepted:
            return value.item() if isinstance(value, np.generic) else value
        if int in accepted and float(value).is_integer():
            return int(float(value))
        if bool in accepted and value in (0, 1):
            return bool(value)
        if str in accepted and not isinstance(value, bool):
            return str(value)
    elif isinstance(value, str | os.PathLike):
        if str in accepted:
            return os.fspath(value)
    elif isinstance(value, np.ndarray) and Sequence in accepted:
        return value.tolist()
    elif isinstance(value, accepted):
        return value
    raise ConfigError(f"{name} must be {' or '.join(_TYPE_NAMES[kind] for kind in accepted)}, not {value!r:.100}.")
