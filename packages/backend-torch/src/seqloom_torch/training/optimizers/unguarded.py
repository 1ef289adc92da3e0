"""Making an optimizer without importing torch's compiler, which takes as long as importing torch itself."""

import inspect
from types import MethodType
from typing import Any

import torch
from torch.optim import Optimizer

from seqloom_torch.training.optimizers.tf_adam import TfAdam


def construct(cls: type[Optimizer], groups: list[Any], **keywords: Any) -> Optimizer:
    """``cls(groups, **keywords)``.

    The methods of torch's own optimizers are wrapped in guards for ``torch.compile``, which import the compiler on
    first use. We never compile an update, so this one object gets the methods without them.
    """
    if not (cls is TfAdam or cls.__module__.startswith("torch.optim.")) or keywords.get("differentiable"):
        return cls(groups, **keywords)
    optimizer = cls.__new__(cls)
    methods = {
        name: inspect.unwrap(getattr(cls, name)) for name in ("add_param_group", "state_dict", "load_state_dict")
    }
    methods["step"] = Optimizer.profile_hook_step(torch.no_grad()(inspect.unwrap(cls.step)))  # That runs step hooks.
    vars(optimizer).update({name: MethodType(method, optimizer) for name, method in methods.items()})
    cls.__init__(optimizer, groups, **keywords)
    return optimizer
