"""Plot the scores and learning rates of one or more runs.

Needs matplotlib.

    seqloom plot run.py
    seqloom plot out/small out/large --scores 'dev_*' -o curves.svg
"""

import argparse
from collections.abc import Mapping
from pathlib import Path

from seqloom.errors import ArgumentError, DataError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        nargs="+",
        type=Path,
        metavar="RUN",
        help="a config (.py or .config), its model prefix, its learning-rate file, or the folder with that",
    )
    parser.add_argument(
        "--scores", nargs="+", default=["*"], metavar="GLOB", help="the scores to show, such as 'dev_*' (default: all)"
    )
    parser.add_argument(
        "--scale",
        choices=["auto", "linear", "log"],
        default="auto",
        help="of the scores' axes (default: auto, which is log for positive scores that span a factor of 5)",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("curves.png"),
        metavar="PATH",
        help="the .png, .svg or .pdf file to write or replace (default: curves.png)",
    )
    parser.set_defaults(overrides={})


def run(arguments: argparse.Namespace) -> None:
    from seqloom_engine.rates.file import read_rate_file
    from seqloom_engine.reporting.curves import plot_curves
    from seqloom_engine.storage.atomic import require_writable

    runs = {str(run): read_rate_file(_rate_file(run, arguments.overrides)) for run in arguments.runs}
    figure = plot_curves(runs, arguments.scores, arguments.scale)
    if arguments.output.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise ArgumentError(f"The name {arguments.output} must end in a picture format, such as .png, .svg or .pdf.")
    require_writable(arguments.output)
    figure.savefig(arguments.output)
    print(f"Wrote {arguments.output}.")


def _rate_file(run: Path, overrides: Mapping[str, str]) -> Path:
    if run.suffix in (".py", ".config"):
        from seqloom_engine.config.config import load_config
        from seqloom_engine.config.parsing import parse_options

        return Path(parse_options(load_config(run, overrides).entries()).required("learning_rate_file"))
    if overrides:
        raise ArgumentError(f"{run} is no config, so ++{min(overrides)} has no meaning for it.")
    if (of_prefix := Path(f"{run}.learning_rates")).exists():
        return of_prefix
    found = list(run.glob("*learning_rates")) if run.is_dir() else [run]
    if len(found) != 1:
        raise DataError(f"{run} holds {len(found)} files named *learning_rates. Name the learning-rate file itself.")
    return found[0]
