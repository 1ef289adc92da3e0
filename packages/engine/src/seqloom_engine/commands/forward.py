"""Run a checkpoint on forward_data, and hand the outputs to forward_callback."""

import argparse

from seqloom_engine.commands import add_config_arguments, add_epoch_argument, run_config_task


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_epoch_argument(parser)


def run(arguments: argparse.Namespace) -> None:
    run_config_task(arguments, "forward")
