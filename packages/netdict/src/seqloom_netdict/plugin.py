"""The hooks by which the engine finds this package. Every program that looks for plugins imports this module."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqloom.plugins import hookimpl

if TYPE_CHECKING:
    from seqloom.training import Checkpoint


@hookimpl
def seqloom_config_translators() -> dict[str, Callable[[], Any]]:
    return {"network": _new_translator, "get_network": _new_translator}


@hookimpl
def seqloom_checkpoint_readers() -> dict[str, Callable[[Path], "Checkpoint"]]:
    return {".index": _read_checkpoint}


def _new_translator() -> Any:
    from seqloom_netdict.config.translator import Translator

    return Translator()


def _read_checkpoint(path: Path) -> "Checkpoint":
    from seqloom_netdict.checkpoint.bundle import read_checkpoint

    return read_checkpoint(path)
