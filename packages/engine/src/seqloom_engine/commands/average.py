"""Average the weights of several checkpoints. Integer weights, such as counters, are those of the last one."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoints", nargs="+", metavar="CHECKPOINT")
    parser.add_argument("-o", "--output", required=True, type=Path, help="a new .pt or .safetensors file")


def run(arguments: argparse.Namespace) -> None:
    from seqloom_engine.storage.averaging import average_checkpoints
    from seqloom_engine.storage.formats import write_weights
    from seqloom_engine.storage.model_files import with_suffix

    write_weights(arguments.output, average_checkpoints([with_suffix(name) for name in arguments.checkpoints]))
    print(f"Wrote the average of {len(arguments.checkpoints)} checkpoints to {arguments.output}")
