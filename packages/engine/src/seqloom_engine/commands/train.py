"""Train, or go on where an earlier run stopped."""

import argparse

from seqloom_engine.commands import add_config_arguments, run_config_task


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    run_config_task(arguments, "train")
