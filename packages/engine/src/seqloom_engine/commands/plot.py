"""Plot the scores and learning rates of one or more runs."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a learning-rate file, or the folder with it")
    parser.add_argument("-o", "--output", type=Path, default=Path("curves.png"), help=".png, .svg or .pdf")
    parser.add_argument("--keys", nargs="+", default=["*"], metavar="GLOB", help="the scores to show, such as 'dev_*'")


def run(arguments: argparse.Namespace) -> None:
    from seqloom.errors import ArgumentError
    from seqloom_engine.rates.file import read_rate_file
    from seqloom_engine.reporting.curves import plot_curves

    figure = plot_curves({str(run): read_rate_file(_rate_file(run)) for run in arguments.runs}, arguments.keys)
    if arguments.output.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise ArgumentError(f"The name {arguments.output} must end in a picture format, such as .png, .svg or .pdf.")
    figure.savefig(arguments.output)
    print(f"Wrote {arguments.output}")


def _rate_file(run: Path) -> Path:
    from seqloom.errors import DataError

    found = list(run.glob("*learning_rates")) if run.is_dir() else [run]
    if len(found) != 1:
        raise DataError(f"{run} holds {len(found)} files named *learning_rates. Name the learning-rate file itself.")
    return found[0]
