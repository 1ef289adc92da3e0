"""The optimizer of a network config, in the engine's terms."""

from collections.abc import Callable, Mapping
from typing import Any

from seqloom.errors import ConfigError, did_you_mean
from seqloom_netdict.config.options import Options
from seqloom_netdict.schema import read_options

Entry = dict[str, Any]


def _adam(options: Options, *, beta1: float = 0.9, beta2: float = 0.999, epsilon: float | None = None) -> Entry:
    epsilon = options.optimizer_epsilon if epsilon is None else epsilon
    return {"class": "TfAdam", "betas": (beta1, beta2), "eps": epsilon, "nesterov": False}


def _nadam(options: Options, *, beta1: float = 0.9, beta2: float = 0.999, epsilon: float | None = None) -> Entry:
    return _adam(options, beta1=beta1, beta2=beta2, epsilon=epsilon) | {"nesterov": True}


def _sgd(options: Options, *, momentum: float | None = None, nesterov: bool = False) -> Entry:
    return {"class": "sgd", "momentum": momentum or 0.0, "nesterov": bool(momentum and nesterov)}


def _momentum(options: Options, *, momentum: float | None = None, use_nesterov: bool = False) -> Entry:
    return _sgd(options, momentum=options.momentum if momentum is None else momentum, nesterov=use_nesterov)


OPTIMIZERS: dict[str, Callable[..., Entry]] = {
    "adam": _adam,
    "nadam": _nadam,
    "momentum": _momentum,
    "sgd": _sgd,
    "gradientdescent": lambda options: _sgd(options),
}
"""The keyword-only parameters of each are its settings."""


def optimizer_entry(given: Any, options: Options) -> Entry:
    """For the config's ``optimizer``, the engine's that has TensorFlow's formula on every backend."""
    keywords = dict(given) if given and isinstance(given, Mapping) else {"class": given or _chosen_by_flag(options)}
    kind = keywords.pop("class", None)
    name = str(getattr(kind, "__name__", kind)).lower().removesuffix("optimizer")
    if name not in OPTIMIZERS:
        raise ConfigError(
            f"The optimizer class {kind!r} is not supported: a network dict trains with adam, nadam, momentum or sgd."
            + did_you_mean(name, OPTIMIZERS)
        )
    settings, problems = read_options(OPTIMIZERS[name], keywords)
    if problems:
        raise ConfigError("\n".join(f"In optimizer, {x}{'' if x.endswith('?') else '.'}" for x in problems))
    return OPTIMIZERS[name](options, **settings)


def _chosen_by_flag(options: Options) -> str:
    flags = [name for name in ("adam", "nadam", "momentum") if getattr(options, name)]
    if len(flags) > 1:
        raise ConfigError(f"{' and '.join(flags)} each choose an optimizer. Set only one of them.")
    return flags[0] if flags else "sgd"
