"""The hooks by which a plugin extends the engine. :mod:`seqloom.plugins` says how a plugin is found.

Each hook returns a dict. Its values should import what they need only when they are called.
"""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from seqloom.errors import CheckpointError, ConfigError
from seqloom.plugins import call_hook, hookspec

if TYPE_CHECKING:
    from seqloom.training import Checkpoint

TENSORFLOW_SUFFIX = ".index"
_INSTALL_NETDICT = "Install the seqloom-netdict distribution"


class ConfigTranslator(Protocol):
    """Turns the entries of one config into the engine's options, whenever the engine reads them."""

    @property
    def options(self) -> Collection[str]:
        """Those that it reads beside the engine's. A name that resembles one is reported as a likely typo."""

    def __call__(self, entries: dict[str, Any], /) -> dict[str, Any]:
        """The entries with ``get_model``, the step functions and whatever else follows from them.

        As long as the config is the same, ``extern_data`` has to keep its dims.
        """


@hookspec
def seqloom_config_translators() -> Mapping[str, Callable[[], ConfigTranslator]]:
    """Other ways to define a model, each by the option that a config sets in place of ``get_model``.

    The value makes one translator for each such config.
    """
    raise NotImplementedError


@hookspec
def seqloom_checkpoint_readers() -> Mapping[str, Callable[[Path], "Checkpoint"]]:
    """Further formats of weights, by the suffix of their files. A reader raises ``CheckpointError`` for any fault.

    Training goes on from such a file with a new optimizer. The engine never writes, renames or removes one.
    """
    raise NotImplementedError


@hookspec
def seqloom_commands() -> Mapping[str, Any]:
    """Further subcommands of ``seqloom``, by name.

    Each is a module with ``add_arguments(parser)`` for ``argparse``, and ``run(arguments)``, which returns the exit
    status or None. Its docstring is the command's help, and the first line of that its summary.
    """
    raise NotImplementedError


def config_translators() -> dict[str, Callable[[], ConfigTranslator]]:
    return {"network": _without_translator, **_gathered(seqloom_config_translators)}


def checkpoint_readers() -> dict[str, Callable[[Path], "Checkpoint"]]:
    """TensorFlow's checkpoints are known even without their plugin, so that no training passes over them."""
    return {TENSORFLOW_SUFFIX: _without_reader, **_gathered(seqloom_checkpoint_readers)}


def plugin_commands() -> dict[str, Any]:
    return _gathered(seqloom_commands)


def _gathered(spec: Callable[[], Mapping[str, Any]]) -> dict[str, Any]:
    return {key: value for offered in call_hook(spec).values() for key, value in offered.items()}


def _without_translator() -> NoReturn:
    raise ConfigError(f"The config defines its model as a network dict. {_INSTALL_NETDICT} to run it.")


def _without_reader(path: Path) -> NoReturn:
    raise CheckpointError(f"{path} is a TensorFlow checkpoint. {_INSTALL_NETDICT} to read it.")
