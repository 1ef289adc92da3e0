"""Look at a dataset, or write it to an HDF file.

SOURCE is a config, a data file (.hdf, .zip, .jsonl, .csv, .tsv), or a dataset spec such as
"{'class': 'LmDataset', ...}". Options such as `++batch_size 5000` and `++max_seqs 100` set the batching.
"""

import argparse
import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from seqloom.errors import ConfigError, did_you_mean

if TYPE_CHECKING:
    from seqloom_datasets import Batching, Dataset

_DATA_SUFFIXES = (".hdf", ".hdf5", ".h5", ".zip", ".jsonl", ".csv", ".tsv")
_SEQS_PER_BATCH = 32
"""For the padding, where nothing limits the batches."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("source", metavar="SOURCE", help="a config, a data file or a dataset spec")
    shared.add_argument("--dataset", default="train", metavar="NAME", help="which of a config's (default: train)")
    shared.add_argument("--epoch", type=_positive, default=1, help="default: 1")
    shared.add_argument("--ordering", help="another seq_ordering, such as laplace:.1000")
    shared.add_argument("--workers", type=_positive, default=0, metavar="N", help="read in N processes")
    parser.set_defaults(overrides={})
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    actions.add_parser("info", parents=[shared], help="counts, a histogram of lengths, and the padding in batches")
    show = actions.add_parser("show", parents=[shared], help="print some sequences")
    show.add_argument("-n", "--count", type=_positive, default=5, help="how many (default: 5)")
    dump = actions.add_parser("dump", parents=[shared], help="write an epoch to an HDF file")
    dump.add_argument("output", metavar="OUTPUT", type=Path)
    dump.add_argument("--force", action="store_true", help="replace OUTPUT if it exists")


def run(arguments: argparse.Namespace) -> None:
    from seqloom_datasets import HDFDatasetWriter
    from seqloom_datasets.inspection import display
    from seqloom_datasets.inspection.summary import summarize

    if arguments.action == "dump" and arguments.output.exists() and not arguments.force:
        raise ConfigError(f"{arguments.output} exists already. Pass --force to replace it.")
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
    from dataclasses import replace

    from seqloom_datasets import init_dataset
    from seqloom_engine.config.config import Config, load_config
    from seqloom_engine.config.options import Options

    source, name = arguments.source, arguments.dataset
    is_spec = source.removesuffix(".gz").lower().endswith(_DATA_SUFFIXES) or source.lstrip().startswith("{")
    if is_spec or (":" in source and source.partition(":")[0].isidentifier() and not Path(source).exists()):
        config = Config({name: source})
        config.load([], arguments.overrides)
    else:
        config = load_config(source, arguments.overrides)
    with config.activated():
        options = Options.parse(config.entries())
        specs = {**config.values, **(options.eval_datasets or {})}
        spec = config.values if "class" in config.values else specs.get(name)
        if spec is None:
            raise ConfigError(f"{source} has no dataset {name!r}.{did_you_mean(name, specs)} Choose with --dataset.")
        ordering = {"train": options.batching, "dev": "sorted", "eval": "sorted"}.get(name) or "default"
        defaults = {"seq_ordering": ordering, "random_seed_offset": options.dataset_random_seed_offset}
        dataset = init_dataset(spec, default_kwargs=defaults)
        if arguments.ordering:
            dataset.set_seq_ordering(arguments.ordering)
        batching = options.batching_rules("forward" if name == "forward_data" else name)
        is_limited = batching.batch_size or batching.buckets or batching.max_seqs not in (None, 0, -1)
        yield dataset, batching if is_limited else replace(batching, max_seqs=_SEQS_PER_BATCH)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a number from 1 up, got {text!r}")
    return int(text)
