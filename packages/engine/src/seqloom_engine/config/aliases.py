"""Other spellings of options and of their values. Those named after torch mean the same on every backend."""

import os
from collections.abc import Mapping
from typing import Any

from seqloom.errors import ConfigError
from seqloom_engine.config.options import Options
from seqloom_engine.config.schema import declarations

ALIASES = {alias.name: each.name for each in declarations(Options) for alias in each.details.aliases}
"""The option that each one stands for."""
_RENAMED = [alias.name for each in declarations(Options) for alias in each.details.aliases if not alias.form]


def translate_aliases(given: Mapping[str, Any]) -> dict[str, Any]:
    """The entries as :class:`Options` spells them. An option's own name wins over an alias with the same form."""
    entries = dict(given)
    for alias in _RENAMED:
        if entries.get(ALIASES[alias]) is None:
            entries[ALIASES[alias]] = entries.get(alias)
    if "num_workers" in (loader := _dict_entry(entries, "torch_dataloader_opts")):
        entries["num_workers"] = loader["num_workers"]
    if entries.get("torch_cuda_graph") not in (None, False) and entries.get("compile") is not False:
        others = {} if entries.get("compile") is True else _dict_entry(entries, "compile")
        entries["compile"] = {"cuda_graphs": True, **others}
    _translate_precision(entries)
    if entries.get("start_epoch") == "auto":
        del entries["start_epoch"]
    for name in ("cleanup_old_models", "torch_profile"):
        if entries.get(name) == {}:
            del entries[name]
    if device := os.environ.get("PT_DEVICE") or entries.get("device"):
        entries["device"] = str(device).replace("gpu", "cuda")
    return entries


def _translate_precision(entries: dict[str, Any]) -> None:
    if amp := entries.get("torch_amp"):
        amp = amp if isinstance(amp, Mapping) else {"dtype": amp}
        entries["mixed_precision"] = amp.get("dtype") or "float16"
        if "grad_scaler" in amp:
            entries["grad_scaler"] = amp["grad_scaler"]
    for name in ("mixed_precision", "default_float_dtype"):
        if entries.get(name) is not None:
            entries[name] = str(entries[name]).removeprefix("torch.")
    if entries.get("mixed_precision") == "float16":
        entries.setdefault("grad_scaler", {})


def _dict_entry(entries: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    value = entries.get(name) or {}
    if not isinstance(value, Mapping):
        raise ConfigError(f"{name} must be a dict, not {value!r:.100}.")
    return value
