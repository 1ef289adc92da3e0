"""The manual as a whole. The tests of each package run the examples of its pages."""

import re
import shlex

import pytest

from seqloom_engine.cli import _parser
from seqloom_engine.config.source import split_overrides
from tests.manual import ROOT, examples

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]


def test_the_readme_lists_every_page():
    table = (ROOT / "README.md").read_text("utf8").partition("## Manual")[2]
    assert sorted(re.findall(r"\]\((docs/.*?)\)", table)) == PAGES[1:]


def test_every_page_with_python_has_a_test():
    tests = "".join(path.read_text("utf8") for path in ROOT.glob("tests/**/test_*.py"))
    tested = set(re.findall(r'examples\(\s*"(.*?\.md)"', tests))
    assert [page for page in PAGES if examples(page) and page not in tested] == []


@pytest.mark.parametrize("page", [page for page in PAGES if re.search("(?m)^seqloom ", "".join(examples(page, "sh")))])
def test_the_command_lines_parse_and_name_files_that_exist(page):
    for line in re.findall("(?m)^seqloom (.*)", "".join(examples(page, "sh"))):
        words = shlex.split(line.partition(" > ")[0], comments=True)
        _parser().parse_args(split_overrides(words)[0])
        for word in words:
            assert not re.fullmatch(r"(examples|recipes)/.*\.py", word) or (ROOT / word).exists()
