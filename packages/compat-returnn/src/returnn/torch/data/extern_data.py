"""``extern_data`` for programs that run their own loop."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from seqloom import TensorDict
from seqloom.training.step import fill_inputs
from seqloom_engine.inputs import input_templates

__all__ = ["extern_data_template_from_config_opts", "raw_dict_to_extern_data"]


def extern_data_template_from_config_opts(extern_data_dict: Mapping[str, Any]) -> TensorDict:
    """The templates of a config's ``extern_data``, and that of ``seq_tag``."""
    return input_templates(extern_data_dict)


def raw_dict_to_extern_data(
    extern_data_raw: Mapping[str, Any],
    *,
    extern_data_template: TensorDict,
    device: str | torch.device,
    float_dtype: str | torch.dtype | None = None,
    with_eval_targets: bool = False,
) -> TensorDict:
    """Wrap a batch of ``collate_batch``, which has the lengths of KEY as ``KEY:seq_len``."""
    dtype = getattr(torch, float_dtype) if isinstance(float_dtype, str) else float_dtype
    data: dict[str, Any] = {}
    lengths = {}
    for key, template in extern_data_template.data.items():
        if not (template.available_for_inference or with_eval_targets):
            continue
        raw = extern_data_raw[key]
        if torch.is_tensor(raw):
            data[key] = raw.to(device, dtype if raw.is_floating_point() else None)
        else:
            data[key] = np.asarray(raw)
        if len(template.dims) > 1 and template.dims[1].is_dynamic():
            lengths[key] = extern_data_raw[f"{key}:seq_len"].to("cpu", torch.int32)
    batch_size = torch.tensor(len(next(iter(data.values()))), dtype=torch.int32)
    return fill_inputs(extern_data_template, data, lengths, batch_size)
