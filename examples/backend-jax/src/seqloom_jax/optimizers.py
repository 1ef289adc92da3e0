"""A config's optimizer, which has the names and defaults of ``torch.optim``, as a chain of optax transformations."""

from collections.abc import Mapping
from typing import Any

import optax

from seqloom.errors import ConfigError
from seqloom.training import UpdateRule, Weight

_ADAM = {"betas": (0.9, 0.999), "eps": 1e-8}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "sgd": {"momentum": 0, "nesterov": False, "weight_decay": 0},
    "adam": {**_ADAM, "weight_decay": 0},
    "adamw": {**_ADAM, "weight_decay": 0.01},
}


def make_optimizer(rule: UpdateRule, weights: Mapping[str, Weight]) -> optax.GradientTransformation:
    """Turns gradients into a direction, which the trainer scales by the learning rate and subtracts."""
    spec = rule.optimizer
    if spec.name not in _DEFAULTS or spec.custom_groups:
        raise ConfigError(f"The backend 'jax' has only the optimizers {list(_DEFAULTS)}, without param_groups_custom.")
    if unknown := set(spec.keywords) - set(_DEFAULTS[spec.name]):
        raise ConfigError(
            f"On the backend 'jax', {spec.name} takes {list(_DEFAULTS[spec.name])}, not {min(unknown)!r}."
        )
    options = {**_DEFAULTS[spec.name], **spec.keywords}

    decayed = spec.decayed(weights.values())
    decay = optax.add_decayed_weights(
        options["weight_decay"], {name: decayed is None or name in decayed for name in weights}
    )
    if spec.name == "sgd":
        scale = optax.trace(options["momentum"], options["nesterov"])
    else:
        scale = optax.scale_by_adam(*options["betas"], options["eps"])
    clips = (optax.clip, rule.gradient_clip), (optax.clip_by_global_norm, rule.gradient_clip_global_norm)
    stages = (scale, decay) if spec.name == "adamw" else (decay, scale)
    return optax.chain(*(clip(limit) for clip, limit in clips if limit), *stages)
