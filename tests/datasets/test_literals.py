"""Files in Python's or JSON's syntax."""

import ast
import gzip
import json
import math
import pprint

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seqloom.errors import DataError
from seqloom_datasets import Vocabulary, literals
from seqloom_datasets.files import open_binary, read_whole
from seqloom_datasets.literals import parse_list, parse_value
from tests.datasets.helpers import write

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(VALUES, max_size=4))
def test_the_parser_agrees_with_python(values):
    for text in (repr(values), pprint.pformat(values, width=20)):
        assert [item for _, item in parse_list(text, "test")] == ast.literal_eval(text)


def test_the_parser_knows_what_numpy_prints():
    items = dict(parse_list("[-inf,\nnp.float32(1.5),\n\nb'n\\xc3\\xa9e',\nnan]", "test"))
    assert math.isnan(items.pop(5))
    assert items == {1: -math.inf, 2: 1.5, 4: "née"}


@pytest.mark.parametrize(
    "text",
    ["[1 2]", "[1] 2", "[1+1]", "[f'{1}']", "[{[]: 1}]", "['\\x']", "[" * 10**5, "[" + "9" * 9999 + "x]"],
    ids=range(8),
)
def test_the_parser_refuses_anything_else(text):
    with pytest.raises(DataError, match="test, line 1: "):
        list(parse_list(text, "test"))


def test_the_parser_agrees_with_json():
    text = r"""{"<\/s>": ["\ud83d\ude00", null, true, -Infinity, 1E3]}"""
    assert parse_value(text, "test") == json.loads(text) == {"</s>": ["😀", None, True, -math.inf, 1000]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[0,001]", "the number 001 starts with a zero"),
        ("['a]", "no closing quote"),
        (r"['\ud800']", "is malformed"),
        (r"[b'\xe9']", "is malformed: 'utf-8'"),
        ("[np.float64('a')]", "cannot hold 'a'"),
        ("[np.load('a')]", "parsed, not run"),
    ],
)
def test_the_cause_is_named(text, message):
    with pytest.raises(DataError, match=message):
        parse_value(text, "test")


@pytest.mark.parametrize(
    ("spell", "limit", "message"),
    [
        (lambda size: "[" * size + "]" * size, 32, "more than 32 levels"),
        (lambda size: "9" * size, 100, "more than 100 digits"),
        (lambda size: "{" + "9" * size + ": 0}", 18, "up to 18 digits"),
    ],
)
def test_limits(spell, limit, message):
    assert parse_value(spell(limit), "test") == ast.literal_eval(spell(limit))
    with pytest.raises(DataError, match=message):
        parse_value(spell(limit + 1), "test")


def test_values_are_counted_for_each_entry(monkeypatch):
    monkeypatch.setattr(literals, "MAX_VALUES", 3)
    assert [item for _, item in parse_list("[[1, 2], [3, 4]]", "test")] == [[1, 2], [3, 4]]
    with pytest.raises(DataError, match="line 2: one entry holds more than 3 values"):
        list(parse_list("[[1, 2],\n[3, 4, 5]]", "test"))


def test_a_file_is_measured_before_it_is_read(tmp_path):
    with (path := tmp_path / "sparse.json").open("wb") as file:
        file.truncate(4 * 2**30 + 1)
    with pytest.raises(DataError, match="larger than the 4,096 MiB"):
        Vocabulary(path)
    path.unlink()

    packed = write(tmp_path / "a.gz", gzip.compress(b"a" * (2**20 + 1)))
    with open_binary(packed) as file:
        assert read_whole(file, "a", 2**20 + 1) == "a" * (2**20 + 1)
    with open_binary(packed) as file, pytest.raises(DataError, match="larger than the 1 MiB"):
        read_whole(file, "a", 2**20)
