"""Write forward_step and a checkpoint as ONNX (from torch) or as a SavedModel (from TensorFlow).

Batch size and lengths stay variable. The export is kept only if it agrees with the original on other batches.
"""

import argparse
from pathlib import Path

from seqloom_engine.commands import add_config_arguments, add_epoch_argument, load_task_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_epoch_argument(parser)
    parser.add_argument("-o", "--output", type=Path, help="default: MODEL.EPOCH.onnx or MODEL.EPOCH.savedmodel")
    parser.add_argument("--force", action="store_true", help="replace OUTPUT if it exists")
    parser.add_argument("--length", type=int, default=100, help="the longest sequence to check on (default: 100)")
    parser.add_argument("--tolerance", type=float, default=1e-4, help="the largest difference (default: 1e-4)")


def run(arguments: argparse.Namespace) -> None:
    from seqloom_engine.engine import Engine

    options = {name: getattr(arguments, name) for name in ("force", "length", "tolerance")}
    Engine(load_task_config(arguments, "forward")).export(arguments.output, **options)
