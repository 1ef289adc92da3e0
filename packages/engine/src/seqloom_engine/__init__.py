"""Configs, the epoch loop, checkpoints and the ``seqloom`` command. Nothing here imports a framework."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seqloom_engine.callback import ForwardCallback
    from seqloom_engine.config.config import Config, load_config
    from seqloom_engine.engine import Engine
    from seqloom_engine.interruption import RunStopped
    from seqloom_engine.plugins import ConfigTranslator
    from seqloom_engine.rates.file import EpochData, read_rate_file
    from seqloom_engine.results.scoring import ErrorCounts, Score, ScoredSeq, score
    from seqloom_engine.results.writers import HDFWriter, HypothesisWriter
    from seqloom_engine.training import DivergenceError

__version__ = "0.1.0"
__all__ = [
    "Config",
    "ConfigTranslator",
    "DivergenceError",
    "Engine",
    "EpochData",
    "ErrorCounts",
    "ForwardCallback",
    "HDFWriter",
    "HypothesisWriter",
    "RunStopped",
    "Score",
    "ScoredSeq",
    "load_config",
    "read_rate_file",
    "score",
]

_HOMES = {
    "Config": "config.config",
    "ConfigTranslator": "plugins",
    "DivergenceError": "training",
    "Engine": "engine",
    "EpochData": "rates.file",
    "ErrorCounts": "results.scoring",
    "ForwardCallback": "callback",
    "HDFWriter": "results.writers",
    "HypothesisWriter": "results.writers",
    "RunStopped": "interruption",
    "Score": "results.scoring",
    "ScoredSeq": "results.scoring",
    "load_config": "config.config",
    "read_rate_file": "rates.file",
    "score": "results.scoring",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that a command pays only for what it needs."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
