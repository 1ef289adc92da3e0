"""Describes config options and command lines as lines of text."""

import argparse
import dataclasses


def describe_engine():
    from seqloom_engine.cli import _parser
    from seqloom_engine.config.aliases import ALIASES
    from seqloom_engine.config.options import Options

    yield from sorted(f"option {option.name} = {option.default!r}" for option in dataclasses.fields(Options))
    yield from sorted(f"option {alias} alias" for alias in ALIASES)
    yield from _describe_parser(_parser())


def describe_compat():
    from returnn.__main__ import _parser

    return _describe_parser(_parser())


def _describe_parser(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield f"command {command.prog}"
                yield from _describe_parser(command)
        elif action.dest != "help":
            words = ["/".join(action.option_strings) or action.metavar or action.dest]
            words += [f"{key}={value!r}" for key in ("nargs", "choices") if (value := getattr(action, key)) is not None]
            words += [f"default={action.default!s}"] if action.default not in (None, argparse.SUPPRESS) else []
            words += ["required"] if action.required and action.option_strings else []
            yield f"command {parser.prog} {' '.join(words)}"
