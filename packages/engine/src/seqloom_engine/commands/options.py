"""Explain the options of a config.

Each comes with its default, and with the values that it takes.

    seqloom options batch_size
    seqloom options newbob
"""

import argparse
import shutil


def add_arguments(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("name", nargs="?", metavar="NAME", help="an option, or a part of its name (default: all)")
    choice.add_argument("--markdown", action="store_true", help="print all of them as the page docs/options.md")


def run(arguments: argparse.Namespace) -> None:
    from seqloom_engine.config.manual import as_markdown, as_text

    width = max(40, min(shutil.get_terminal_size().columns, 100))
    print(as_markdown() if arguments.markdown else as_text(arguments.name, width))
