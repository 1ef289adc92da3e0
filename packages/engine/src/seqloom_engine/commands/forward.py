"""Run a checkpoint on a dataset, for instance to decode it.

It calls forward_step on each batch, and hands each sequence's outputs to forward_callback. --dataset may also be a data
file or a dataset spec.

    seqloom forward run.py --epoch 12 --dataset dev
"""

import argparse

from seqloom_engine.commands import add_config_arguments, add_dataset_argument, add_epoch_argument, load_task_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_epoch_argument(parser)
    add_dataset_argument(parser, "forward_data")


def run(arguments: argparse.Namespace) -> None:
    from seqloom_engine.engine import Engine

    with Engine(load_task_config(arguments, "forward")) as engine:
        engine.forward(arguments.dataset)
