"""Holds the public names, signatures, config options and flags against the stored lists."""

import dataclasses
import difflib
import importlib.metadata
import subprocess
import sys
from pathlib import Path

import pytest

from tests.interface.names import describe
from tests.interface.public import PUBLIC_MODULES
from tests.manual import ROOT


@pytest.mark.parametrize("distribution", PUBLIC_MODULES)
def test_the_interface_is_the_stored_one(distribution):
    if not any(importlib.metadata.distributions(name=f"seqloom-{distribution}")):
        pytest.skip("it is not installed")
    # In a process of its own, because importing `returnn` changes the defaults of this one.
    command = [sys.executable, "-m", "tests.interface", "show", distribution]
    actual = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout
    stored = Path(__file__).with_name(f"{distribution}.txt").read_text("utf8")
    changes = "\n".join(difflib.unified_diff(stored.splitlines(), actual.splitlines(), n=0, lineterm=""))
    assert not changes, (
        f"{changes}\n\nA program that relies on a line with '-' must keep working. If it does, and the lines with '+' "
        f"are meant to be public for good, run: python -m tests.interface store {distribution}"
    )


def test_every_distribution_is_held():
    assert set(PUBLIC_MODULES) == {path.parent.name for path in ROOT.glob("packages/*/pyproject.toml")}


def test_the_listing_has_what_a_caller_can_notice():
    class Mixin:
        def mixed_in(self, a, /, b=abs): ...

    @dataclasses.dataclass
    class Base:
        size: int = 3

        def kept(self): ...

        def changed(self, x): ...

    class Derived(Mixin, Base):
        def __init__(self, *, name="n"):
            self.name, self._hidden = name, 0

        def __len__(self): ...

        def _helper(self): ...

        def kept(self): ...

        def changed(self, x, y=None): ...

    for cls in (Mixin, Base, Derived):
        cls.__module__ = "seqloom.made_up"
    assert list(describe({"m.Base": Base, "m.Derived": Derived, "n.Other": Base}, {})) == [
        "m.Base(size=3) class",
        "m.Base.changed(x)",
        "m.Base.kept()",
        "m.Base.size",
        "m.Derived(*, name='n') class of m.Base",
        "m.Derived.__len__()",
        "m.Derived.changed(x, y=None)",
        "m.Derived.mixed_in(a, /, b=abs)",
        "m.Derived.name",
        "n.Other is m.Base",
    ]
