"""The dataset protocol."""

import os
from collections.abc import Mapping
from typing import Any

import seqloom_datasets
from returnn.config import get_global_config
from seqloom import TensorDict
from seqloom_datasets import Dataset, DatasetSeq
from seqloom_datasets.base.keys import convert_data_dims

__all__ = ["Dataset", "DatasetSeq", "TensorDict", "convert_data_dims", "init_dataset"]


def init_dataset(
    kwargs: Any,
    extra_kwargs: Mapping[str, Any] | None = None,
    default_kwargs: Mapping[str, Any] | None = None,
    *,
    parent_dataset: Dataset | None = None,
) -> Dataset:
    """Like :func:`seqloom_datasets.init_dataset`, with ``"config:EXPR"`` and the seed offset of the global config."""
    if isinstance(kwargs, str) and kwargs.startswith("config:"):
        kwargs = eval(kwargs.removeprefix("config:"), get_global_config().typed_dict)
    offset = get_global_config(return_empty_if_none=True).int("dataset_random_seed_offset", 0)
    if offset and parent_dataset is None and "RETURNN_RANDOM_SEED_OFFSET" not in os.environ:
        default_kwargs = {"random_seed_offset": offset, **(default_kwargs or {})}
    return seqloom_datasets.init_dataset(kwargs, extra_kwargs, default_kwargs, parent_dataset=parent_dataset)
