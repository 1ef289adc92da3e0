"""Describes config options and command lines as lines of text."""

import argparse


def describe_engine():
    from seqloom_engine.cli import _parser
    from seqloom_engine.config.aliases import ALIASES
    from seqloom_engine.config.options import Options

    yield from sorted(_describe_options(Options, "option "))
    yield from sorted(f"option {alias} alias" for alias in ALIASES)
    yield from _describe_parser(_parser())


def _describe_options(cls, head):
    """Each option with its default, what it takes and the arguments of its function; and the same for its keys."""
    from seqloom_engine.config.schema import REQUIRED, declarations, describe_type

    for each in declarations(cls):
        limits = {name: getattr(each.details, name) for name in ("minimum", "maximum", "arguments")}
        words = [f"{head}{each.name}", "required" if each.default is REQUIRED else f"= {each.default!r}"]
        words += [f"({describe_type(each.annotation)})", *(f"{k}={v}" for k, v in limits.items() if v is not None)]
        yield " ".join(words)
        if each.keys:
            yield from _describe_options(each.keys, f"{head}{each.name}.")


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
