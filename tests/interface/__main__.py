"""Show a distribution's public interface, or store it as the list that the tests hold it against."""

import argparse
from pathlib import Path

from tests.interface import extras, names
from tests.interface.public import HOOK_MODULES, PUBLIC_MODULES

# The distributions whose objects another one hands on under further names.
_BELOW = {"compat-returnn": ["core", "datasets", "engine", "backend-torch"]}
_EXTRAS = {
    "datasets": extras.describe_datasets,
    "engine": extras.describe_engine,
    "netdict": extras.describe_netdict,
    "compat-returnn": extras.describe_compat,
}


def listing(distribution):
    below = [] if distribution == "core" else _BELOW.get(distribution, ["core"])
    elsewhere = names.public_objects([pattern for other in below for pattern in PUBLIC_MODULES[other]])
    lines = [*names.describe(names.public_objects(PUBLIC_MODULES[distribution]), elsewhere)]
    lines += names.describe_hooks(HOOK_MODULES.get(distribution, ()))
    lines += _EXTRAS.get(distribution, list)()
    return "".join(f"{line}\n" for line in lines)


parser = argparse.ArgumentParser(prog="python -m tests.interface", description=__doc__)
parser.add_argument("action", choices=["show", "store"])
parser.add_argument("distributions", nargs="+", choices=PUBLIC_MODULES)
arguments = parser.parse_args()
for name in arguments.distributions:
    if arguments.action == "show":
        print(listing(name), end="")
    else:
        Path(__file__).with_name(f"{name}.txt").write_text(listing(name), "utf8")
