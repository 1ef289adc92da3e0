"""Configs, the epoch loop, checkpoints and the ``seqloom`` command. Nothing here imports a framework."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seqloom_engine.callback import ForwardCallback
    from seqloom_engine.config.config import Config, load_config
    from seqloom_engine.engine import Engine
    from seqloom_engine.interruption import RunStopped
    from seqloom_engine.results.scoring import score
    from seqloom_engine.results.writers import HdfWriter, HypothesisWriter

__version__ = "0.1.0"
__all__ = [
    "Config",
    "Engine",
    "ForwardCallback",
    "HdfWriter",
    "HypothesisWriter",
    "RunStopped",
    "load_config",
    "score",
]

_HOMES = {
    "Config": "config.config",
    "Engine": "engine",
    "ForwardCallback": "callback",
    "HdfWriter": "results.writers",
    "HypothesisWriter": "results.writers",
    "RunStopped": "interruption",
    "load_config": "config.config",
    "score": "results.scoring",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that a command pays only for what it needs."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
