"""The plugin by which the ``seqloom`` command runs RETURNN's configs.

It is a package of its own because importing ``returnn`` turns on RETURNN's behaviour for the whole process, and plugins
are imported by native programs too.
"""

from collections.abc import Callable
from typing import Any

from seqloom.plugins import hookimpl


@hookimpl
def returnn_config_class() -> Callable[..., Any]:
    from returnn._engine_config import EngineConfig

    return EngineConfig
