"""Write the targets of a config's dataset as the references for `seqloom score`.

Labels become text as in the config's HypothesisWriter, or else through the vocabulary of extern_data or the dataset.
"""

import argparse
from pathlib import Path

from seqloom_engine.commands import add_config_arguments, load_task_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, help="the file to write")
    parser.add_argument("--force", action="store_true", help="replace OUTPUT if it exists")
    parser.add_argument("--key", default="classes", help="the dataset's labels or strings (default: classes)")
    parser.add_argument("--dataset", metavar="NAME", help="such as dev (default: forward_data)")


def run(arguments: argparse.Namespace) -> None:
    from seqloom.errors import ConfigError
    from seqloom.training import ProcessGroup
    from seqloom_engine.config.functions import call
    from seqloom_engine.config.options import Options
    from seqloom_engine.data import Sources
    from seqloom_engine.inputs import make_templates
    from seqloom_engine.results.labels import write_references
    from seqloom_engine.results.writers import HypothesisWriter

    if arguments.output.is_file() and not arguments.force:
        raise ConfigError(f"{arguments.output} exists already. Pass --force to replace it.")
    config, key = load_task_config(arguments, "forward"), arguments.key
    with config.activated():
        options = Options.parse(config.entries())
        writer, templates = options.forward_callback, make_templates("extern_data", options.extern_data or {})
        writer = call("forward_callback", writer) if callable(writer) else writer
        vocab = writer.vocab if isinstance(writer, HypothesisWriter) else None
        if vocab is None and key in templates.data:
            vocab = templates[key].vocab
        _, dataset = Sources(config, options, ProcessGroup()).forward_dataset(arguments.dataset)
        count = write_references(arguments.output, dataset, key=key, vocab=vocab)
    print(f"Wrote {count:,} references to {arguments.output}.")
