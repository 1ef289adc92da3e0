"""docs/backends.md fits the contract, and its code is from the JAX example or runs."""

import re
import textwrap

import pytest

from seqloom.backend import installed_backends
from seqloom.backend.primitives import Primitives
from seqloom.training import Trainer
from tests.manual import ROOT, examples

*EXCERPTS, PROGRAM = examples("docs/backends.md")
EXAMPLE = ROOT / "examples/backend-jax"


@pytest.mark.parametrize("excerpt", [*EXCERPTS, *examples("docs/backends.md", "toml")], ids=lambda code: code[:20])
def test_an_excerpt_is_in_the_example(excerpt):
    sources = [path.read_text("utf8") for path in (EXAMPLE / "pyproject.toml", *EXAMPLE.glob("src/*/*.py"))]
    parts = excerpt.split("    ...\n")
    assert any(all(part in source or textwrap.indent(part, "    ") in source for part in parts) for source in sources)


def test_it_names_what_a_backend_must_and_may_define():
    page = (ROOT / "docs/backends.md").read_text("utf8")
    assert f"the {len(Primitives.__abstractmethods__)} abstract methods" in page
    optional = {name for name in vars(Primitives) if not name.startswith("_")} - Primitives.__abstractmethods__
    assert (optional | Trainer.__abstractmethods__) - set(re.findall(r"`(\w+)[`(]", page)) == set()


def test_testing_a_model():
    if len(installed_backends()) < 2:
        pytest.skip("it compares two backends")
    exec(PROGRAM, {})  # Its own functions assert.
