"""The ``seqloom`` command."""

import argparse
import importlib
import pkgutil
import sys
from collections.abc import Sequence

from seqloom_engine import __version__, commands
from seqloom_engine.config.source import split_overrides
from seqloom_engine.failures import run_reporting_failure
from seqloom_engine.plugins import plugin_commands


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    return run_reporting_failure(lambda: _run(sys.argv[1:] if argv is None else argv))


def _run(argv: Sequence[str]) -> int | None:
    others, overrides = split_overrides(argv)
    parser = _parser()
    arguments = parser.parse_args(others)
    if overrides and "overrides" not in arguments:
        parser.error(f"{arguments.command} reads no config, so ++{min(overrides)} has no meaning")
    arguments.overrides, arguments.argv = overrides, argv
    status: int | None = arguments.run(arguments)
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="seqloom", description="Train and run sequence models.")
    parser.add_argument("--version", action="version", version=f"seqloom {__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    names = (entry.name for entry in pkgutil.iter_modules(commands.__path__))
    built_in = {name: importlib.import_module(f"{commands.__name__}.{name}") for name in names}
    for name, module in sorted((plugin_commands() | built_in).items()):
        description = module.__doc__ or ""
        subparser = subparsers.add_parser(name, help=description.partition("\n")[0], description=description)
        module.add_arguments(subparser)
        subparser.set_defaults(run=module.run)
    return parser
