"""The optimizer of a network config, in the engine's terms."""

from collections.abc import Mapping
from typing import Any

from seqloom.errors import ConfigError, did_you_mean

_KEYWORDS = {
    "adam": ("beta1", "beta2", "epsilon"),
    "nadam": ("beta1", "beta2", "epsilon"),
    "momentum": ("momentum", "use_nesterov"),
    "sgd": ("momentum", "nesterov"),
    "gradientdescent": (),
}


def optimizer_entry(entries: Mapping[str, Any]) -> dict[str, Any]:
    """The value of ``optimizer`` that has TensorFlow's formula on every backend."""
    keywords = _chosen(entries)
    kind = keywords.pop("class", None)
    name = str(getattr(kind, "__name__", kind)).lower().removesuffix("optimizer")
    if name not in _KEYWORDS:
        raise ConfigError(
            f"The optimizer class {kind!r} is not supported: a network dict trains with adam, nadam, momentum or sgd."
            + did_you_mean(name, _KEYWORDS)
        )
    if unknown := sorted(keywords.keys() - _KEYWORDS[name]):
        raise ConfigError(
            f"The optimizer {name} does not support {', '.join(unknown)}. "
            f"Its settings are: {', '.join(_KEYWORDS[name]) or 'none'}."
        )
    if name in ("adam", "nadam"):
        epsilon = keywords.get("epsilon", entries.get("optimizer_epsilon"))
        return {
            "class": "TfAdam",
            "betas": (keywords.get("beta1", 0.9), keywords.get("beta2", 0.999)),
            "eps": 1e-16 if epsilon is None else epsilon,
            "nesterov": name == "nadam",
        }
    momentum = keywords.get("momentum", entries.get("momentum") if name == "momentum" else None) or 0.0
    nesterov = bool(momentum and (keywords.get("use_nesterov") or keywords.get("nesterov")))
    return {"class": "sgd", "momentum": momentum, "nesterov": nesterov}


def _chosen(entries: Mapping[str, Any]) -> dict[str, Any]:
    if given := entries.get("optimizer"):
        return dict(given) if isinstance(given, Mapping) else {"class": given}
    flags = [name for name in ("adam", "nadam", "momentum") if entries.get(name)]
    if len(flags) > 1:
        raise ConfigError(f"{' and '.join(flags)} each choose an optimizer. Set only one of them.")
    return {"class": flags[0] if flags else "sgd"}
