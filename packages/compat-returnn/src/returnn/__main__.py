"""RETURNN's command line: ``python -m returnn CONFIG [MORE CONFIGS] [OPTIONS] [++key value]...``."""

import argparse
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import returnn
from returnn.config import get_global_config
from seqloom_engine.config.source import Source, split_overrides
from seqloom_engine.failures import run_reporting_failure

__all__ = ["init_backend_engine", "main"]

_FLAGS = {
    "task": "-x",
    "num_epochs": "-n",
    "learning_rate": "-r",
    "batch_size": "-b",
    "max_seqs": "-z",
    "chunking": "-c",
    "epoch": "-e",
    "load": "-L",
    "log": "-l",
    "log_verbosity": "-v",
    "device": "-u",
    "save_interval": "-i",
}


def main(argv: Sequence[str] | None = None) -> None:
    """Run a command line, whose first item is the program's name, and exit if it fails."""
    if status := run_reporting_failure(lambda: _run((sys.argv if argv is None else argv)[1:])):
        sys.exit(status)


def _run(arguments: Sequence[str]) -> None:
    others, overrides = split_overrides(arguments)
    parser = _parser()
    flags = vars(parser.parse_intermixed_args(others))
    if not (paths := flags.pop("configs") + flags.pop("config")):
        parser.error("name a config file")

    from returnn._engine_config import EngineConfig
    from seqloom_engine.tasks import run_task

    config = EngineConfig()
    config._load([Source.read(path) for path in paths], {k: v for k, v in flags.items() if v is not None} | overrides)
    run_task(config, command=["returnn", *arguments])


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m returnn", epilog="Any `++key value` changes an option.")
    parser.add_argument("configs", nargs="*", metavar="CONFIG", help="a config file; further ones add to it")
    parser.add_argument("--config", action="append", default=[], metavar="FILE", help="the same as CONFIG")
    parser.add_argument("-V", "--version", action="version", version=returnn.__version__)
    for key, flag in _FLAGS.items():
        parser.add_argument(flag, f"--{key}", metavar="VALUE", help=f"the same as ++{key}")
    return parser


def init_backend_engine(*, config_opts: Mapping[str, Any] | None = None) -> None:
    """Select the backend of the global config, after adding ``config_opts`` to that."""
    import seqloom as sl
    from returnn._engine_config import EngineConfig

    config = get_global_config(auto_create=True)
    config.update(config_opts or {})
    if backend := EngineConfig(config).entries()["backend"]:
        sl.select_backend(backend)


if __name__ == "__main__":
    main()
