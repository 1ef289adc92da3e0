"""The options in the forms that trainers and loaders take."""

from dataclasses import fields
from typing import Any

from seqloom.training import Compilation, Distribution, OptimizerSpec, TrainerOptions, UpdateRule
from seqloom.training.refusals import check_keys
from seqloom_datasets import Batching
from seqloom_engine.config.options import Options
from seqloom_engine.config.schema import Keys


def trainer_options(options: Options) -> TrainerOptions:
    return TrainerOptions(
        device=options.device,
        trace=options.trace,
        compile=Compilation(**options.compile.as_dict()) if options.compile else None,
        overlap_transfers=options.overlap_transfers,
        default_float_dtype=options.default_float_dtype,
        mixed_precision=options.mixed_precision,
        grad_scaler=options.grad_scaler.as_dict() if options.grad_scaler else None,
    )


def update_rule(options: Options) -> UpdateRule:
    optimizer = options.required("optimizer")
    entry = optimizer.as_dict() if isinstance(optimizer, Keys) else optimizer
    return UpdateRule(
        optimizer=OptimizerSpec.parse(entry, options.learning_rate or 1.0),
        gradient_noise=options.gradient_noise,
        gradient_clip=options.gradient_clip,
        gradient_clip_norm=options.gradient_clip_norm,
        gradient_clip_global_norm=options.gradient_clip_global_norm,
        gradient_clip_raw_norm=options.gradient_clip_raw_norm,
        gradient_nan_inf_filter=options.gradient_nan_inf_filter,
        log_grad_norm=2 if options.log_grad_norm is True else options.log_grad_norm or 0,
        skip_nonfinite=options.num_allowed_consec_invalid_gradient_steps is not None,
    )


def distribution(options: Options) -> Distribution | None:
    if not options.distributed:
        return None
    extra = {key: value for key, value in options.distributed.as_dict().items() if value is not None}
    del extra["dataset_distribution"]  # The engine's own business.
    known = {each.name: extra.pop(each.name) for each in fields(Distribution) if each.name in extra}
    return Distribution(**known, extra=extra)


def batching_rules(options: Options, dataset_name: str) -> Batching:
    """The rules for "train", for an evaluation set, or for "forward"."""
    training = dataset_name == "train"
    size = options.batch_size_train if training else options.batch_size_dev
    shuffle = options.online_shuffle_batches if training else None
    own = (options.batching_by_dataset or {}).get(dataset_name, {})
    check_keys(f"batching_by_dataset[{dataset_name!r}]", own, [each.name for each in fields(Batching)])
    rules: dict[str, Any] = {
        "batch_size": options.batch_size if size is None else size,
        "packed_batch_size": options.packed_batch_size,
        "max_seqs": options.max_seqs,
        "min_seq_length": options.min_seq_length,
        "max_seq_length": options.max_seq_length,
        "chunking": options.chunking or None,
        "min_chunk_size": options.min_chunk_size,
        "buckets": options.batch_buckets if training else None,
        "bucket_key": options.batch_bucket_key,
        "shuffle_batches": shuffle.buffer_size if isinstance(shuffle, Keys) else shuffle,
    }
    return Batching(**{**rules, **own})
