"""An optimizer's state in the layout of RETURNN's ``.opt.pt`` files."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.optim import Optimizer

from seqloom.training import OptimizerSpec, refusals
from seqloom_torch.training.optimizers.making import KERNEL_CHOICES
from seqloom_torch.training.shards import sharded_like, whole


def named_members(optimizer: Optimizer, module: torch.nn.Module) -> dict[str, torch.nn.Parameter]:
    """The optimizer's parameters by name, in the order of its state's indices."""
    names = {id(parameter): name for name, parameter in module.named_parameters()}
    members = (parameter for group in optimizer.param_groups for parameter in group["params"])
    return {names.get(id(parameter), f"#{index}"): parameter for index, parameter in enumerate(members)}


def export_state(optimizer: Optimizer, spec: OptimizerSpec, module: torch.nn.Module) -> dict[str, Any]:
    """The entries of a ``.opt.pt`` file. With sharded parameters, all ranks must call this."""
    content = optimizer.state_dict()
    defaults = {"fused": None} if "fused" not in spec.keywords else {}
    return {
        "optimizer": {
            **content,
            "state": {index: _map_slots(slots, lambda t: whole(t).cpu()) for index, slots in content["state"].items()},
            "param_groups": [
                _plain({key: defaults.get(key, value) for key, value in group.items()})
                for group in content["param_groups"]
            ],
        },
        "param_names": list(named_members(optimizer, module)),
        "optimizer_class_name": type(optimizer).__name__,
        "optimizer_opts": _plain({"class": spec.kind, **spec.keywords}),
    }


def import_state(optimizer: Optimizer, module: torch.nn.Module, content: Any, path: Path) -> None:
    """Load what :func:`export_state` or RETURNN wrote, or a bare state dict. Parameters are matched by name."""
    saved = content.get("optimizer", content) if isinstance(content, Mapping) else {}
    if not isinstance(saved, Mapping) or "param_groups" not in saved:
        raise refusals.no_optimizer_state(path)
    if (kind := content.get("optimizer_class_name", type(optimizer).__name__)) != type(optimizer).__name__:
        raise refusals.other_optimizer(path, kind, type(optimizer).__name__)
    members, groups = named_members(optimizer, module), optimizer.state_dict()["param_groups"]
    if len(groups) != len(saved["param_groups"]):
        raise refusals.other_groups(path, len(saved["param_groups"]), len(groups))
    names = list(members)
    saved_indices = [index for group in saved["param_groups"] for index in group["params"]]
    saved_names = dict(zip(saved_indices, content.get("param_names") or names, strict=False))
    state = {}
    for group, saved_group in zip(groups, saved["param_groups"], strict=True):
        indices = {names[index]: index for index in group["params"]}
        saved_members = {saved_names.get(index, f"#{index}"): index for index in saved_group["params"]}
        for name in sorted(indices.keys() ^ saved_members.keys()):
            if name not in members or members[name].requires_grad:
                raise refusals.other_parameter(path, name)
        for name in indices.keys() & saved_members.keys():
            if slots := saved["state"].get(saved_members[name]):
                state[indices[name]] = _map_slots(slots, partial(sharded_like, members[name]))
        _take_settings(group, saved_group, path)
    optimizer.load_state_dict({**saved, "state": state, "param_groups": groups})


def _take_settings(group: dict[str, Any], saved_group: Mapping[str, Any], path: Path) -> None:
    own = ("params", "param_names", "lr", "learning_rate_multiplier", *KERNEL_CHOICES)
    for key, value in saved_group.items():
        if key in own or callable(group.get(key)):
            continue
        if key in ("betas", "eps", "momentum", "weight_decay") and not np.array_equal(group.get(key, value), value):
            logging.getLogger("seqloom").warning(f"The optimizer keeps {key} = {value} from {path}, not {group[key]}.")
        group[key] = value


def _map_slots(slots: Any, function: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    if not isinstance(slots, Mapping):
        return slots
    return {name: function(slot) if torch.is_tensor(slot) else slot for name, slot in slots.items()}


def _plain(value: Any) -> Any:
    """``value`` as something that loads without running code: classes and functions become their names."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (tuple if isinstance(value, tuple) else list)(map(_plain, value))
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str | torch.Tensor | torch.dtype):
        return value
    return getattr(value, "__name__", type(value).__name__)
