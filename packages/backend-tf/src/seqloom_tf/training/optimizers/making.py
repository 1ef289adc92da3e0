"""Making an optimizer from a config's entry."""

import dataclasses
import logging
import math

import numpy as np

from seqloom.errors import ConfigError, did_you_mean
from seqloom.training import OptimizerSpec, refusals
from seqloom_tf.training.optimizers.formulas import SGD, Adam, AdamW, Lion, NAdam, Optimizer, RAdam, TfAdam

_TORCH_KERNEL_CHOICES = frozenset({"fused", "foreach", "capturable", "differentiable", "use_triton"})

_CLASSES: dict[str, type[Optimizer]] = {
    cls.__name__.lower(): cls for cls in (SGD, Adam, AdamW, RAdam, NAdam, Lion, TfAdam)
}


def make_optimizer(spec: OptimizerSpec) -> Optimizer:
    if spec.name not in _CLASSES:
        names = ", ".join(cls.__name__ for cls in _CLASSES.values())
        hint = did_you_mean(spec.name, _CLASSES)
        raise ConfigError(f"There is no optimizer {spec.name!r} on TensorFlow, which has {names}.{hint}")
    if spec.custom_groups is not None:
        raise ConfigError("param_groups_custom works on torch modules, so it needs the torch backend.")
    if ignored := sorted(_TORCH_KERNEL_CHOICES.intersection(spec.keywords)):
        logging.getLogger("seqloom").warning(f"Of the option optimizer, TensorFlow ignores {', '.join(ignored)}.")
    cls, keywords = _CLASSES[spec.name], {key: value for key, value in spec.keywords.items() if key not in ignored}
    known = [field.name for field in dataclasses.fields(cls)]
    refusals.check_keys(f"The optimizer {cls.__name__}", keywords, known)
    for key, value in keywords.items():
        if not _is_valid(key, value):
            needed = "two numbers from 0 to below 1" if key == "betas" else "a number from 0 up, or a bool"
            raise ConfigError(f"The setting {key} of the optimizer {cls.__name__} must be {needed}, not {value!r}.")
    return cls(**keywords)


def _is_valid(key: str, value: object) -> bool:
    numbers = np.asarray(value)
    shape, limit = ((2,), 1) if key == "betas" else ((), math.inf)
    return numbers.dtype.kind in "bif" and numbers.shape == shape and bool(((numbers >= 0) & (numbers < limit)).all())
