"""The subcommands of ``seqloom``. Each module here is one, under the module's name.

Its docstring is the help, ``add_arguments(parser)`` declares the arguments, and ``run(arguments)`` returns the exit
status or None. Every module is imported for every command line, so import anything heavy inside ``run``.
"""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from seqloom_engine.config.config import Config


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    """Take config files, as ``arguments.configs``, and ``++key value`` pairs, as ``arguments.overrides``."""
    parser.add_argument("configs", nargs="+", metavar="CONFIG", help="a config file; further ones add to it")
    parser.set_defaults(overrides={})
    parser.epilog = "Any `++key value` changes an option of the config."


def add_epoch_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--epoch", type=int, help="the epoch to load (default: the config's choice, or the latest)")


def load_task_config(arguments: argparse.Namespace, task: str) -> "Config":
    """Load the configs of a command line for ``task``, whatever their own ``task`` says."""
    from seqloom_engine.config.config import load_config

    config = load_config(arguments.configs, {"task": task, **arguments.overrides})
    if getattr(arguments, "epoch", None) is not None:
        config.values.update(load=None, load_epoch=arguments.epoch)
    return config


def run_config_task(arguments: argparse.Namespace, task: str) -> None:
    from seqloom_engine.tasks import run_task

    run_task(load_task_config(arguments, task), task, command=["seqloom_engine", *arguments.argv])
