"""Other spellings of options. Those named after torch mean the same on every backend."""

import os
from collections.abc import Mapping
from typing import Any

from seqloom.errors import ConfigError

RENAMED = {
    "torch_distributed": "distributed",
    "torch_log_memory_usage": "log_memory_usage",
    "watch_memory": "log_memory_usage",
    "newbob_learning_rate_decay": "learning_rate_decay",
    "newbob_learning_rate_growth": "learning_rate_growth",
}
ALIASES = frozenset({*RENAMED, "torch_amp", "torch_cuda_graph", "torch_dataloader_opts"})


def translate_aliases(given: Mapping[str, Any]) -> dict[str, Any]:
    """The entries under the names of :class:`Options`."""
    entries = dict(given)
    for alias, name in RENAMED.items():
        if entries.get(name) is None:
            entries[name] = entries.get(alias)
    if "num_workers" in (loader := _dict_entry(entries, "torch_dataloader_opts")):
        entries["num_workers"] = loader["num_workers"]
    if amp := entries.get("torch_amp"):
        amp = amp if isinstance(amp, Mapping) else {"dtype": amp}
        entries["mixed_precision"] = str(amp.get("dtype") or "float16").removeprefix("torch.")
        if "grad_scaler" in amp:
            entries["grad_scaler"] = amp["grad_scaler"]
    if entries.get("mixed_precision") == "float16":
        entries.setdefault("grad_scaler", {})
    if entries.get("torch_cuda_graph") not in (None, False) and entries.get("compile") is not False:
        others = {} if entries.get("compile") is True else _dict_entry(entries, "compile")
        entries["compile"] = {"cuda_graphs": True, **others}
    if entries.get("default_float_dtype") is not None:
        entries["default_float_dtype"] = str(entries["default_float_dtype"]).removeprefix("torch.")
    if entries.get("start_epoch") == "auto":
        del entries["start_epoch"]
    if isinstance(entries.get("distributed"), bool):
        entries["distributed"] = {} if entries["distributed"] else None
    if device := os.environ.get("PT_DEVICE") or entries.get("device"):
        entries["device"] = str(device).replace("gpu", "cuda")
    return entries


def _dict_entry(entries: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    value = entries.get(name) or {}
    if not isinstance(value, Mapping):
        raise ConfigError(f"{name} must be a dict, not {value!r:.100}.")
    return value
