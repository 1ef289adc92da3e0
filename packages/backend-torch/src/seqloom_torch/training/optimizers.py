"""Making a ``torch.optim`` optimizer from a config's entry, and its state in RETURNN's layout."""

import inspect
import logging
import pkgutil
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch.optim import Optimizer

from seqloom.errors import CheckpointError, ConfigError, did_you_mean
from seqloom.training import OptimizerSpec, Weight
from seqloom_torch.bridge import ModuleAsTorch
from seqloom_torch.training.lion import Lion
from seqloom_torch.training.shards import is_sharded, sharded_like, whole
from seqloom_torch.training.startup import construct
from seqloom_torch.training.tf_adam import TfAdam

_KERNEL_CHOICES = ("fused", "foreach", "capturable")
"""Settings of a group that belong to the process and not to the training, so a file does not decide them."""


def make_optimizer(spec: OptimizerSpec, module: torch.nn.Module, weights: Mapping[str, Weight]) -> Optimizer:
    if isinstance(spec.kind, Optimizer):
        return spec.kind
    cls, parameters = _find_class(spec.kind), dict(module.named_parameters())
    if not parameters:
        raise ConfigError(
            "The model has no parameters to train. Those in a plain list or dict are not found: use a ModuleList."
        )
    keywords = {**spec.keywords, "lr": spec.base_rate}
    groups: list[Any]
    if spec.custom_groups is not None:
        rf_model = module.rf_module if isinstance(module, ModuleAsTorch) else None
        groups = list(spec.custom_groups(model=module, rf_model=rf_model, optimizer_class=cls, optimizer_opts=keywords))
    elif (decayed := spec.decayed(weights[name] for name in parameters if name in weights)) is not None:
        groups = [
            {"params": [parameters[name] for name in sorted(decayed)]},
            {"params": [parameters[name] for name in sorted(parameters.keys() - decayed)], "weight_decay": 0.0},
        ]
    else:
        groups = list(parameters.values())
    try:
        return construct(cls, groups, **_kernel_keywords(cls, keywords, list(parameters.values())), **keywords)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"The optimizer {cls.__name__} refuses its settings: {error}") from error


def _find_class(kind: Any) -> type[Optimizer]:
    if isinstance(kind, str) and "." in kind:
        try:
            kind = pkgutil.resolve_name(kind)
        except (ImportError, AttributeError, ValueError) as error:
            raise ConfigError(f"The optimizer class {kind!r} cannot be imported: {error}") from error
    elif isinstance(kind, str):
        classes = {name.lower(): value for name, value in vars(torch.optim).items() if _is_optimizer_class(value)}
        classes |= {"lion": Lion, "tfadam": TfAdam}
        if kind.lower() not in classes:
            raise ConfigError(f"There is no optimizer {kind!r}.{did_you_mean(kind.lower(), classes)}")
        kind = classes[kind.lower()]
    if callable(kind) and not isinstance(kind, type):
        kind = kind()
    if not _is_optimizer_class(kind):
        raise ConfigError(f"optimizer must name a subclass of torch.optim.Optimizer, not {kind!r}.")
    return cast(type[Optimizer], kind)


def _is_optimizer_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Optimizer) and value is not Optimizer


def _kernel_keywords(cls: type, keywords: Mapping[str, Any], parameters: list[torch.nn.Parameter]) -> dict[str, bool]:
    """The fastest implementation that works for these parameters, unless the config chooses one."""
    if not keywords.keys().isdisjoint((*_KERNEL_CHOICES, "differentiable")):
        return {}
    if any(map(is_sharded, parameters)):  # One kernel cannot take sharded and whole tensors together.
        is_mixed = not all(map(is_sharded, parameters))
        return {"foreach": False} if is_mixed and "foreach" in inspect.signature(cls).parameters else {}
    fits = all(p.is_floating_point() and p.is_contiguous() and p.device.type in ("cpu", "cuda") for p in parameters)
    return {"fused": True} if fits and cls in (torch.optim.Adam, torch.optim.AdamW) else {}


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
        raise CheckpointError(f"{path} holds no optimizer state.")
    hint = "To go on with a new optimizer, start a training under another prefix, with import_model_train_epoch1."
    if (kind := content.get("optimizer_class_name", type(optimizer).__name__)) != type(optimizer).__name__:
        raise CheckpointError(
            f"{path} is of the optimizer {kind}, but the config has {type(optimizer).__name__}. {hint}"
        )
    members, groups = named_members(optimizer, module), optimizer.state_dict()["param_groups"]
    if len(groups) != len(saved["param_groups"]):
        raise CheckpointError(
            f"{path} has {len(saved['param_groups'])} parameter groups, but the config gives {len(groups)}. "
            f"Was weight_decay turned on or off? {hint}"
        )
    names = list(members)
    saved_indices = [index for group in saved["param_groups"] for index in group["params"]]
    saved_names = dict(zip(saved_indices, content.get("param_names") or names, strict=False))
    state = {}
    for group, saved_group in zip(groups, saved["param_groups"], strict=True):
        indices = {names[index]: index for index in group["params"]}
        saved_members = {saved_names.get(index, f"#{index}"): index for index in saved_group["params"]}
        for name in sorted(indices.keys() ^ saved_members.keys()):
            if name not in members or members[name].requires_grad:
                raise CheckpointError(f"{path} and the config's optimizer disagree about the parameter {name}. {hint}")
        for name in indices.keys() & saved_members.keys():
            if slots := saved["state"].get(saved_members[name]):
                state[indices[name]] = _map_slots(slots, partial(sharded_like, members[name]))
        _take_settings(group, saved_group, path)
    optimizer.load_state_dict({**saved, "state": state, "param_groups": groups})


def _take_settings(group: dict[str, Any], saved_group: Mapping[str, Any], path: Path) -> None:
    own = ("params", "param_names", "lr", "learning_rate_multiplier", *_KERNEL_CHOICES)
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
