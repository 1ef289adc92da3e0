"""Print a checkpoint's scores on the evaluation sets."""

import argparse

from seqloom_engine.commands import add_config_arguments, add_epoch_argument, run_config_task


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_epoch_argument(parser)


def run(arguments: argparse.Namespace) -> None:
    run_config_task(arguments, "eval")
