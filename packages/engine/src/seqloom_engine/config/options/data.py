"""The options that name the datasets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from seqloom_engine.config.schema import Alias, Keys, option

_DATASET = "a dataset"


@dataclass(frozen=True, kw_only=True)
class FileCacheKeys(Keys):
    """Old copies are removed only to make room."""

    cache_directory: str | None = option(
        None,
        "Where the copies go; variables in it are expanded. By default that is `SEQLOOM_CACHE_DIR`, or else a "
        "temporary folder.",
    )
    cleanup_disk_usage_wanted_free_ratio: float = option(
        0.1, "The share of the disk to keep free.", minimum=0, maximum=1
    )
    cleanup_files_wanted_older_than_days: float = option(1, "The age from which a copy may go for that.", minimum=0)


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """Data

    A dataset is whatever [`init_dataset`](datasets.md) takes, such as a dict with a `"class"` or a file's path. It may
    also be `"config:EXPRESSION"`, which is evaluated among the config's variables when the dataset is needed.
    """

    train: Any = option(None, "The data to train on.", accepts=_DATASET)
    dev: Any = option(None, "Evaluated after each epoch, by default in the order of length.", accepts=_DATASET)
    eval: Any = option(None, "Evaluated like `dev`.", accepts=_DATASET)
    eval_datasets: Mapping[str, Any] | None = option(None, "Further datasets to evaluate, by name.")
    forward_data: Any = option(
        "eval", "The data of `seqloom forward` and `seqloom references`.", accepts="a dataset, or the name of one"
    )
    sort_dataset: bool = option(
        True, "Forward the longest sequences first if the dataset can sort, so that a lack of memory shows at once."
    )
    batching: str | None = option(None, "The `seq_ordering` of `train`, if that has none.")
    dataset_random_seed_offset: int | None = option(
        None, "Changes the order of all datasets. The variable `RETURNN_RANDOM_SEED_OFFSET` overrides it."
    )
    num_workers: int = option(
        0,
        "The number of processes that load batches; 0 loads in the main one. Results do not depend on it.",
        minimum=0,
        aliases=[Alias("torch_dataloader_opts", "a dict with that key")],
    )
    check_data: bool = option(True, "Refuse labels that are floats or out of range, and features that are not finite.")
    use_dummy_datasets: bool = option(False, "Replace each dataset by random data that fits `extern_data`.")
    file_cache_opts: FileCacheKeys | None = option(None, "Sets up the cache of [`CachedFile`](datasets.md).")
