"""Print a checkpoint's scores on the evaluation sets.

Those are dev, eval and the entries of eval_datasets, and the scores are the losses of train_step. No file is changed.

    seqloom eval run.py --epoch 12 --dataset dev
"""

import argparse

from seqloom_engine.commands import add_config_arguments, add_dataset_argument, add_epoch_argument, load_task_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_epoch_argument(parser)
    add_dataset_argument(parser, "every evaluation set")


def run(arguments: argparse.Namespace) -> None:
    from seqloom_engine.engine import Engine
    from seqloom_engine.tasks import print_scores

    with Engine(load_task_config(arguments, "eval")) as engine:
        print_scores(engine.evaluate(arguments.dataset))
