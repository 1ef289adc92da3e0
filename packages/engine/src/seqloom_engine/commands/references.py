"""Write a dataset's targets, as references for `seqloom score`.

Labels become text as in the config's HypothesisWriter, or else through the vocabulary of extern_data or the dataset.
--dataset may also be a data file or a dataset spec.

    seqloom references run.py --dataset dev -o refs.tsv
"""

import argparse

from seqloom_engine.commands import add_config_arguments, add_dataset_argument, add_output_arguments, load_task_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_dataset_argument(parser, "forward_data")
    parser.add_argument("--key", default="classes", help="the dataset's labels or strings (default: classes)")
    add_output_arguments(parser, "the file to write, with a tag, a tab and a text in each line")


def run(arguments: argparse.Namespace) -> None:
    from seqloom_engine.callback import as_callback
    from seqloom_engine.config.parsing import parse_options
    from seqloom_engine.datasets import Datasets
    from seqloom_engine.inputs import make_templates
    from seqloom_engine.results.references import write_references
    from seqloom_engine.results.writers import HypothesisWriter
    from seqloom_engine.storage.atomic import require_free

    require_free(arguments.output, force=arguments.force)
    config, key = load_task_config(arguments, "forward"), arguments.key
    with config.activated():
        options = parse_options(config.entries())
        writer = options.forward_callback and as_callback(options.forward_callback)
        templates = make_templates("extern_data", options.extern_data or {})
        vocab = writer.vocab if isinstance(writer, HypothesisWriter) else None
        if vocab is None and key in templates.data:
            vocab = templates[key].vocab
        datasets = Datasets(config, options)
        dataset = datasets.build(*datasets.find(arguments.dataset))
        count = write_references(arguments.output, dataset, key=key, vocab=vocab)
    print(f"Wrote {count:,} references to {arguments.output}.")
