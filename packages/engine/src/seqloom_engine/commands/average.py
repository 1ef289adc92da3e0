"""Average the weights of several checkpoints.

Integer weights, such as counters, are those of the last one. Optimizer files, which a glob picks up too, are left out.

    seqloom average out/net.018 out/net.019 out/net.020 -o out/mean.safetensors
"""

import argparse

from seqloom_engine.commands import add_output_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoints", nargs="+", metavar="CHECKPOINT", help="its ending may be left out")
    add_output_arguments(parser, "the .pt or .safetensors file to write")


def run(arguments: argparse.Namespace) -> None:
    from seqloom_engine.storage.averaging import average_checkpoints
    from seqloom_engine.storage.formats import write_weights
    from seqloom_engine.storage.model_files import with_suffix

    given = [with_suffix(name) for name in arguments.checkpoints]
    paths = [path for path in given if not path.stem.endswith(".opt")] or given
    write_weights(arguments.output, average_checkpoints(paths), force=arguments.force)
    print(f"Wrote the average of {len(paths)} checkpoints to {arguments.output}.")
