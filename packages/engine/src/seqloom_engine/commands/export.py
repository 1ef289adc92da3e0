"""Write a model as ONNX or as a SavedModel.

The graph is forward_step with a checkpoint's weights: ONNX from torch, and a SavedModel from TensorFlow. Batch size and
lengths stay variable. The export is kept only if it agrees with the original on other batches.

    seqloom export run.py -o model.onnx
"""

import argparse

from seqloom_engine.commands import (
    add_config_arguments,
    add_epoch_argument,
    add_output_arguments,
    integer_from,
    load_task_config,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_epoch_argument(parser)
    add_output_arguments(parser, "default: MODEL.EPOCH.onnx or MODEL.EPOCH.savedmodel", required=False)
    parser.add_argument(
        "--length", type=integer_from(1), default=100, metavar="N", help="the longest length to check (default: 100)"
    )
    parser.add_argument(
        "--tolerance", type=float, default=1e-4, metavar="X", help="the largest difference to accept (default: 1e-4)"
    )


def run(arguments: argparse.Namespace) -> None:
    from seqloom_engine.engine import Engine

    options = {name: getattr(arguments, name) for name in ("force", "length", "tolerance")}
    Engine(load_task_config(arguments, "forward")).export(arguments.output, **options)
