"""Train, or go on where an earlier run stopped.

Ctrl-C and SIGTERM make it save and exit with status 75. The same command then goes on at the next batch.

    seqloom train run.py ++num_epochs 20
"""

import argparse

from seqloom_engine.commands import add_config_arguments, load_task_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from seqloom_engine.tasks import run_task

    run_task(load_task_config(arguments, "train"), "train", command=["seqloom_engine", *arguments.argv])
