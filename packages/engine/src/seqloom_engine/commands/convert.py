"""Convert weights between .pt, which needs torch, and .safetensors, which every backend reads.

With seqloom-netdict, the source may also be a TensorFlow checkpoint, such as net/epoch.080.
"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", help="its ending may be left out")
    parser.add_argument("target", type=Path, help="a new file, whose ending decides the format")


def run(arguments: argparse.Namespace) -> None:
    from seqloom_engine.storage.formats import read_weights, write_weights
    from seqloom_engine.storage.model_files import with_suffix

    checkpoint = read_weights(with_suffix(arguments.source))
    write_weights(arguments.target, checkpoint)
    print(f"Wrote {len(checkpoint.arrays)} arrays to {arguments.target}")
