"""Convert weights between .pt, which needs torch, and .safetensors, which every backend reads."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path, help="a new file, whose ending decides the format")


def run(arguments: argparse.Namespace) -> None:
    from seqloom_engine.storage.formats import read_weights, write_weights

    checkpoint = read_weights(arguments.source)
    write_weights(arguments.target, checkpoint)
    print(f"Wrote {len(checkpoint.arrays)} arrays to {arguments.target}")
