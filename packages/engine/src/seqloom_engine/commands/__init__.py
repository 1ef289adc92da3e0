"""The subcommands of ``seqloom``. Each module here is one, under the module's name.

:func:`seqloom_engine.plugins.seqloom_commands` says what such a module has. This one declares the flags that several
share, so that each has one meaning.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from seqloom_engine.config.config import Config


def add_config_arguments(parser: argparse.ArgumentParser, metavar: str = "CONFIG", what: str = "a config file") -> None:
    """Take config files, as ``arguments.configs``, and ``++key value`` pairs, as ``arguments.overrides``."""
    parser.add_argument("configs", nargs="+", metavar=metavar, help=f"{what}; further config files add to it")
    parser.set_defaults(overrides={})
    parser.epilog = "Any `++key value` sets an option of the config. `seqloom options` lists them."


def add_epoch_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--epoch",
        type=integer_from(1),
        metavar="N",
        help="use this epoch's checkpoint (default: that of load or load_epoch, or else the latest up to num_epochs)",
    )


def add_dataset_argument(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--dataset", metavar="NAME", help=f"use this dataset of the config, such as dev (default: {default})"
    )


def add_output_arguments(parser: argparse.ArgumentParser, what: str, *, required: bool = True) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar="PATH", required=required, help=what)
    parser.add_argument("--force", action="store_true", help="replace PATH if it exists")


def integer_from(minimum: int) -> Callable[[str], int]:
    """An argument's ``type``."""

    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < minimum:
            raise argparse.ArgumentTypeError(f"expected an integer from {minimum} up, got {text!r}")
        return int(text)

    return parse


def load_task_config(arguments: argparse.Namespace, task: str) -> "Config":
    """Load the configs of a command line for ``task``, whatever their own ``task`` says."""
    from seqloom_engine.config.config import load_config

    config = load_config(arguments.configs, {"task": task, **arguments.overrides})
    if getattr(arguments, "epoch", None) is not None:
        config.values.update(load=None, load_epoch=arguments.epoch)
    return config
