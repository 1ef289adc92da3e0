"""Files in Python's or JSON's syntax, through the parser alone and through each reader that uses it."""

import ast
import contextlib
import json
import pprint
import re
from pathlib import Path

from seqloom_datasets import LmDataset, OggZipDataset, TextDictDataset, Vocabulary
from seqloom_datasets.files import read_text
from seqloom_datasets.literals import parse_value
from seqloom_datasets.strings import PackedStrings
from seqloom_datasets.tag_files import read_lengths
from tests.fuzzing import texts
from tests.fuzzing.guard import put

FILE = "x.txt"
VOCAB = {"labels": ["a", "b", "UNK"]}
NOT_AS_IN_PYTHON = re.compile(r"""\\/|\\ud|null|true|false|NaN|Infinity""")


def parse():
    """Where Python reads the text too, the results are equal. For what we read otherwise on purpose, JSON decides."""
    text = read_text(FILE)
    found = parse_value(text, FILE)
    if len(text) < 2000:  # Python's syntax tree of a long text would not fit under the cap.
        with contextlib.suppress(SyntaxError, ValueError):
            expected = json.loads(text) if NOT_AS_IN_PYTHON.search(text) else ast.literal_eval(text.strip())
            assert repr(found) == repr(decoded(expected))


def decoded(value):
    """Python 2's bytes are read as text."""
    if isinstance(value, dict):
        return {decoded(key): decoded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(decoded, value))
    return value.decode() if isinstance(value, bytes) else value


def corpus(**options):
    put("text.txt", b"a\n")
    put("symbols.txt", b"a\nb\n[END]\n")
    return LmDataset("text.txt", **options)


def oggzip():
    Path("x").mkdir(exist_ok=True)
    return OggZipDataset("x", audio=None, targets=VOCAB)


READERS = {
    "parser": (parse, [{"a": [1, 2.5, None], "b": ("c", {"d": "</s> 😀"})}, -3, "it's\n"]),
    "vocabulary": (lambda: Vocabulary(FILE), {"UNK": 0, "a": 1, "é": 2}),
    "special symbols": (
        lambda: Vocabulary(special_symbols_via_file=FILE, **VOCAB),
        {"unknown_label": "UNK", "bos_label": 0, "control_symbols": {"x": "a"}},
    ),
    "symbol map": (lambda: corpus(orth_symbols_map_file=FILE), {"[END]": 0, "a": 1}),
    "replacements": (lambda: corpus(orth_symbols_file="symbols.txt", orth_replace_map_file=FILE), {"z": "ab"}),
    "lengths": (lambda: read_lengths(FILE, PackedStrings(["a", "b"])), {"a": 3, "b": {"data": 4}}),
    "n-best lists": (lambda: TextDictDataset(filename=FILE, vocab=VOCAB), {"x": [(-1.5, "a b"), (-2, "b")], "y": []}),
    "index": (oggzip, [{"file": "a.ogg", "text": "a", "duration": 1.5}, {"seq_name": "b", "text": "", "duration": 0}]),
}


def make(rng):
    name = rng.choice(["parser"] * 3 + list(READERS))
    content = READERS[name][1]
    for _ in range(rng.randrange(3)):
        content = texts.mutate_value(rng, content)
    spell = rng.choice([repr, ascii, json.dumps, lambda content: pprint.pformat(content, width=12, sort_dicts=False)])
    return name, texts.encode(rng, texts.mutate_text(rng, spell(content)))


def check(made):
    name, content = made
    put(FILE, content)
    READERS[name][0]()
