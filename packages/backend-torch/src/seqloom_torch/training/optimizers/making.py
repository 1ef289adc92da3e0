"""Making a ``torch.optim`` optimizer from a config's entry."""

import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any, cast

import torch
from torch.optim import Optimizer

from seqloom.errors import ConfigError, did_you_mean
from seqloom.training import OptimizerSpec, Weight, refusals
from seqloom_torch.bridge import ModuleAsTorch
from seqloom_torch.training.optimizers.lion import Lion
from seqloom_torch.training.optimizers.tf_adam import TfAdam
from seqloom_torch.training.optimizers.unguarded import construct
from seqloom_torch.training.shards import is_sharded

KERNEL_CHOICES = ("fused", "foreach", "capturable")
"""Settings of a group that belong to the process and not to the training, so a file does not decide them."""


def make_optimizer(spec: OptimizerSpec, module: torch.nn.Module, weights: Mapping[str, Weight]) -> Optimizer:
    if isinstance(spec.kind, Optimizer):
        return spec.kind
    cls, parameters = _find_class(spec.kind), dict(module.named_parameters())
    if not parameters:
        raise refusals.no_parameters()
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
    if not keywords.keys().isdisjoint((*KERNEL_CHOICES, "differentiable")):
        return {}
    if any(map(is_sharded, parameters)):  # One kernel cannot take sharded and whole tensors together.
        is_mixed = not all(map(is_sharded, parameters))
        return {"foreach": False} if is_mixed and "foreach" in inspect.signature(cls).parameters else {}
    fits = all(p.is_floating_point() and p.is_contiguous() and p.device.type in ("cpu", "cuda") for p in parameters)
    return {"fused": True} if fits and cls in (torch.optim.Adam, torch.optim.AdamW) else {}
