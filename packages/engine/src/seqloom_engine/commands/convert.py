"""Convert weights between .pt and .safetensors.

Reading or writing .pt needs torch, and every backend reads .safetensors. With seqloom-netdict, the source may also be a
TensorFlow checkpoint. bfloat16 becomes float32.

    seqloom convert out/net.020 -o weights.safetensors
"""

import argparse

from seqloom_engine.commands import add_output_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help="its ending may be left out")
    add_output_arguments(parser, "the .pt or .safetensors file to write")


def run(arguments: argparse.Namespace) -> None:
    from seqloom_engine.storage.formats import read_weights, write_weights
    from seqloom_engine.storage.model_files import with_suffix

    checkpoint = read_weights(with_suffix(arguments.checkpoint))
    write_weights(arguments.output, checkpoint, force=arguments.force)
    print(f"Wrote {len(checkpoint.arrays)} arrays to {arguments.output}.")
