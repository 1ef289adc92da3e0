"""List the installed backends, and any plugin that is broken."""

import argparse
import warnings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--check", action="store_true", help="also import each one, to see if it works and trains")


def run(arguments: argparse.Namespace) -> None:
    from seqloom.backend import CONTRACT_VERSION, installed_backends
    from seqloom.plugins import PluginWarning, get_plugins

    with warnings.catch_warnings(action="ignore", category=PluginWarning):
        specs = installed_backends()
    width = max(map(len, specs), default=0)
    for name, spec in specs.items():
        status = f" ({_status(name)})" if arguments.check or spec.contract_version != CONTRACT_VERSION else ""
        print(f"{name:{width}}  {spec.description}{status}")
    for plugin, reason in get_plugins().failures.items():
        print(f"The plugin {plugin!r} is left out: {reason}")


def _status(name: str) -> str:
    from seqloom.backend import get_backend
    from seqloom.errors import BackendError

    try:
        return "trains" if get_backend(name).trainer_class() else "does not train"
    except BackendError as error:
        return f"broken: {error}"
    except ImportError as error:
        return f"its trainer is broken: {error}"
