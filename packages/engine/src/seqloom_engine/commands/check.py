"""Try a config out in seconds, without writing anything.

It checks the options, shows the model, runs one step, and names the first module whose output depends on the padding
or on the other sequences of the batch. The exit status is 1 if there is one, unless only a returned state changes.

    seqloom check run.py
"""

import argparse
import sys

from seqloom_engine.commands import add_config_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from seqloom_engine.checking.check import check_config
    from seqloom_engine.config.config import load_config

    sys.dont_write_bytecode = True
    return 0 if check_config(load_config(arguments.configs, arguments.overrides)) else 1
