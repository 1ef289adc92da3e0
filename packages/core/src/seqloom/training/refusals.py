"""The errors that the trainers of all backends word alike. Those that are no ``check`` give the error to raise."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from seqloom.errors import BackendError, CheckpointError, ConfigError, RunContextError, did_you_mean

_NEW_OPTIMIZER = "To go on with a new optimizer, start a training under another prefix, with import_model_train_epoch1."
_SCALER_RANGES = {
    "init_scale": (0, float("inf")),
    "growth_factor": (1, float("inf")),
    "backoff_factor": (0, 1),
    "growth_interval": (0, float("inf")),
}


def check_keys(what: str, given: Iterable[str], known: Collection[str]) -> None:
    """Refuse a key of a config's dict that is not ``known``."""
    for key in given:
        if key not in known:
            hint = did_you_mean(str(key), known) or f" It takes {', '.join(known)}."
            raise ConfigError(f"{what} cannot have the key {key!r}.{hint}")


def check_grad_scaler(settings: Mapping[str, Any]) -> None:
    """Refuse settings with which loss scaling cannot work."""
    check_keys("grad_scaler", settings, [*_SCALER_RANGES, "enabled"])
    for key, (low, high) in _SCALER_RANGES.items():
        if key in settings and not (isinstance(settings[key], int | float) and low < settings[key] < high):
            raise ConfigError(f"grad_scaler[{key!r}] must be above {low} and below {high}, not {settings[key]!r}.")


def unknown_device(name: str | None) -> ConfigError:
    return ConfigError(f'device must be "cpu", "gpu", "cuda" or "cuda:N", not {name!r}.')


def missing_gpu(device: str, framework: str, count: int) -> BackendError:
    return BackendError(f'This process needs {device}, but {framework} sees {count} GPUs. Set device = "cpu"?')


def lost_rank(own_rank: int, reason: object) -> BackendError:
    return BackendError(f"Rank {own_rank} has lost another rank, whose output says why. ({reason})")


def no_parameters() -> ConfigError:
    return ConfigError(
        "The model has no parameters to train. Those in a plain list or dict are not found: use a ModuleList."
    )


def no_gradient(losses: Iterable[str]) -> RunContextError:
    return RunContextError(f"None of the losses {list(losses)} depends on a trainable parameter.")


def no_optimizer_state(path: Path) -> CheckpointError:
    return CheckpointError(f"{path} holds no optimizer state.")


def other_optimizer(path: Path, saved: str, own: str) -> CheckpointError:
    return CheckpointError(f"{path} is of the optimizer {saved}, but the config has {own}. {_NEW_OPTIMIZER}")


def other_groups(path: Path, saved: int, own: int) -> CheckpointError:
    return CheckpointError(
        f"{path} has {saved} parameter groups, but the config gives {own}. "
        f"Was weight_decay turned on or off? {_NEW_OPTIMIZER}"
    )


def other_parameter(path: Path, name: str) -> CheckpointError:
    return CheckpointError(f"{path} and the config's optimizer disagree about the parameter {name}. {_NEW_OPTIMIZER}")
