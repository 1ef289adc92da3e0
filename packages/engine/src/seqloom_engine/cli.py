"""The ``seqloom`` command."""

import argparse
import importlib
import pkgutil
import sys
from collections.abc import Sequence
from typing import Any

from seqloom.errors import ConfigError
from seqloom_engine import __version__, commands
from seqloom_engine.config.source import split_overrides
from seqloom_engine.failures import run_reporting_failure
from seqloom_engine.plugins import plugin_commands


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    return run_reporting_failure(lambda: _run(sys.argv[1:] if argv is None else argv))


def _run(argv: Sequence[str]) -> int | None:
    parser = _parser()
    try:
        others, overrides = split_overrides(argv)
    except ConfigError as error:
        parser.error(str(error))
    arguments, unknown = parser.parse_known_args(others)
    if unknown:
        key = unknown[0].removeprefix("--").partition("=")[0].replace("-", "_")
        is_option = unknown[0].startswith("--") and "overrides" in arguments
        hint = f". An option of the config is set by ++{key} VALUE" if is_option else ""
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
    if overrides and "overrides" not in arguments:
        parser.error(f"{arguments.command} reads no config, so ++{min(overrides)} has no meaning")
    arguments.overrides, arguments.argv = overrides, argv
    status: int | None = arguments.run(arguments)
    return status


class _Formatter(argparse.HelpFormatter):
    """Fills a description paragraph by paragraph, and leaves its indented examples as they are."""

    def _fill_text(self, text: str, width: int, indent: str) -> str:
        fill = super()._fill_text
        paragraphs = text.strip("\n").split("\n\n")
        return "\n\n".join(part if part.startswith(" ") else fill(part, width, indent) for part in paragraphs)


class _Parser(argparse.ArgumentParser):
    """The class of the subcommands' parsers too."""

    def __init__(self, **keywords: Any):
        # An abbreviation would stop working as soon as a new flag began the same way.
        super().__init__(**{"formatter_class": _Formatter, "allow_abbrev": False, **keywords})


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="seqloom",
        description="Train and run sequence models.",
        epilog="`seqloom COMMAND --help` says more. The exit status is 0, 1 for a failure, 2 for a wrong command line, "
        "or 75 for a training that has saved and stopped early.",
    )
    parser.add_argument("--version", action="version", version=f"seqloom {__version__}")
    subparsers = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    names = (entry.name for entry in pkgutil.iter_modules(commands.__path__))
    built_in = {name: importlib.import_module(f"{commands.__name__}.{name}") for name in names}
    for name, module in sorted((plugin_commands() | built_in).items()):
        description = module.__doc__ or ""
        subparser = subparsers.add_parser(name, help=description.partition("\n")[0], description=description)
        module.add_arguments(subparser)
        subparser.set_defaults(run=module.run)
    return parser
