"""Look at a dataset, or write it to an HDF file.

SOURCE is a config, a data file (.hdf, .zip, .jsonl, .csv, .tsv), or a dataset spec such as
"{'class': 'LmDataset', ...}". Options such as `++batch_size 5000` and `++max_seqs 100` set the batching.

    seqloom data info run.py --dataset dev
    seqloom data show train.csv -n 3
    seqloom data dump run.py -o features.hdf
"""

import argparse
import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqloom_engine.commands import add_config_arguments, add_dataset_argument, add_output_arguments, integer_from

if TYPE_CHECKING:
    from seqloom_datasets import Batching, Dataset
    from seqloom_engine.config.config import Config

_ACTIONS = {
    "info": "Print counts, a histogram of lengths, and the padding in batches.",
    "show": "Print some sequences.",
    "dump": "Write an epoch to an HDF file.",
}
_DATA_SUFFIXES = (".hdf", ".hdf5", ".h5", ".zip", ".jsonl", ".ndjson", ".csv", ".tsv")
_SEQS_PER_BATCH = 32
"""For the padding, where nothing limits the batches."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subparsers = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    actions = {name: subparsers.add_parser(name, help=text, description=text) for name, text in _ACTIONS.items()}
    for action in actions.values():
        add_config_arguments(action, "SOURCE", "a config, a data file or a dataset spec")
        add_dataset_argument(action, "train")
        action.add_argument(
            "--epoch", type=integer_from(1), default=1, metavar="N", help="use the data of this epoch (default: 1)"
        )
        action.add_argument("--ordering", metavar="NAME", help="use this seq_ordering, such as laplace:.1000")
        action.add_argument(
            "--workers", type=integer_from(0), default=0, metavar="N", help="read in N further processes (default: 0)"
        )
    actions["show"].add_argument(
        "-n", "--count", type=integer_from(1), default=5, metavar="N", help="show N sequences (default: 5)"
    )
    add_output_arguments(actions["dump"], "the HDF file to write")


def run(arguments: argparse.Namespace) -> None:
    from seqloom_datasets import HDFDatasetWriter
    from seqloom_datasets.inspection import display
    from seqloom_datasets.inspection.summary import summarize
    from seqloom_engine.storage.atomic import require_free

    if arguments.action == "dump":
        require_free(arguments.output, force=arguments.force)
    with _opened(arguments) as (dataset, batching):
        if arguments.action == "info":
            summary = summarize(dataset, batching, epoch=arguments.epoch, num_workers=arguments.workers)
            print(display.format_summary(dataset, summary))
        elif arguments.action == "show":
            dataset.init_seq_order(epoch=arguments.epoch)
            with contextlib.closing(dataset.iter_seqs(num_workers=arguments.workers)) as seqs:
                for seq in itertools.islice(seqs, arguments.count):
                    print(display.format_seq(dataset, seq))
        else:
            with HDFDatasetWriter(arguments.output) as writer:
                writer.dump_from_dataset(dataset, arguments.epoch, num_workers=arguments.workers)
            print(f"Wrote {writer.num_seqs:,} sequences to {arguments.output}.")


@contextlib.contextmanager
def _opened(arguments: argparse.Namespace) -> Iterator[tuple["Dataset", "Batching"]]:
    """The dataset with the options that training would give it, while its config is in force."""
    from seqloom_engine.config.conversions import batching_rules
    from seqloom_engine.config.parsing import parse_options
    from seqloom_engine.datasets import FORWARD_DATA, Datasets
    from seqloom_engine.feeds import limits_batches

    config, spec = _load(arguments.configs, arguments.overrides)
    with config.activated():
        options = parse_options(config.entries())
        datasets, name = Datasets(config, options), arguments.dataset or "train"
        if spec is None:
            name, spec = datasets.find(name)
        dataset = datasets.build(name, spec, datasets.usual_ordering(name))
        if arguments.ordering:
            dataset.set_seq_ordering(arguments.ordering)
        batching = batching_rules(options, "forward" if name == FORWARD_DATA else name)
        yield dataset, batching if limits_batches(batching) else replace(batching, max_seqs=_SEQS_PER_BATCH)


def _load(sources: Sequence[str], overrides: Mapping[str, str]) -> tuple["Config", Any]:
    """The config, and the dataset's spec if the first source is one."""
    from seqloom_engine.config.config import load_config

    first, *others = sources
    name, colon, _ = first.partition(":")
    is_data = first.removesuffix(".gz").lower().endswith(_DATA_SUFFIXES) or first.lstrip().startswith("{")
    if is_data or (colon and name.isidentifier() and not Path(first).exists()):
        return load_config(others, overrides), first
    config = load_config(sources, overrides)
    return config, config.values if "class" in config.values else None
