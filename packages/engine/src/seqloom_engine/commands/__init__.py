"""The subcommands of ``seqloom``. Each module here is one, under the module's name.

Its docstring is the help, ``add_arguments(parser)`` declares the arguments, and ``run(arguments)`` returns the exit
status or None. Every module is imported for every command line, so import anything heavy inside ``run``.
"""

import argparse


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    """Take config files, as ``arguments.configs``, and ``++key value`` pairs, as ``arguments.overrides``."""
    parser.add_argument("configs", nargs="+", metavar="CONFIG", help="a config file; further ones add to it")
    parser.set_defaults(overrides={})
    parser.epilog = "Any `++key value` changes an option of the config."
