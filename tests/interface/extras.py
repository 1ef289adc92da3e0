"""Describes as lines of text what no ``__all__`` leads to, such as config options and command lines."""

import argparse
import dataclasses

from tests.interface.names import signature


def describe_datasets():
    """What a subclass overrides or uses despite the underscore."""
    from seqloom_datasets import CachedDataset2

    for name in ("_collect_single_seq", "_get_random_seed_for_epoch"):
        yield f"seqloom_datasets.CachedDataset2.{name}{signature(getattr(CachedDataset2, name), skip=True)}"
    yield from (f"seqloom_datasets.CachedDataset2.{name}" for name in vars(CachedDataset2()) if name == "_num_seqs")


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


def describe_netdict():
    from seqloom_netdict.activations import FUNCTIONS
    from seqloom_netdict.common_options import Common, Dropout
    from seqloom_netdict.config.options import Options
    from seqloom_netdict.config.updates import OPTIMIZERS
    from seqloom_netdict.losses import LOSSES, LossOptions
    from seqloom_netdict.registry import LAYER_CLASSES

    yield from sorted(f"option {each.name} = {each.default!r}" for each in dataclasses.fields(Options))
    yield from sorted(f"optimizer {name}{_keywords(function)}" for name, function in OPTIMIZERS.items())
    yield from (f"every layer {signature(options)}" for options in (Common, Dropout))
    yield from sorted(f"layer {name}{_keywords(each.function)}" for name, each in LAYER_CLASSES.items())
    yield f"every loss {signature(LossOptions)}"
    yield from sorted(f"loss {name}{_keywords(function)}" for name, function in LOSSES.items())
    yield from sorted(f"activation {name}" for name in FUNCTIONS)


def _keywords(function):
    """The options of a layer class, a loss or an optimizer are its keyword-only parameters."""
    return "(" + (signature(function).partition("*")[2].partition(", ")[2] or ")")


def describe_compat():
    from returnn.__main__ import _parser
    from returnn._switches import OPTIONS
    from seqloom_engine.rates.history import History

    for name in ("get_epoch_error_dict", "get_learning_rate_for_epoch"):
        yield f"returnn.torch.engine.Engine.learning_rate_control.{name}{signature(getattr(History, name), skip=True)}"
    yield from sorted(f"option {name}" for name in OPTIONS)
    yield from _describe_parser(_parser())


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
