"""Vocabulary files."""

import re
from collections.abc import Iterable
from typing import Any

from seqloom.errors import DataError
from seqloom_datasets.files import PathLike, read_pickle, read_text, suffix_of
from seqloom_datasets.literals import parse_dict

LabelIndex = tuple[dict[str, int], list[str]]
"""Label -> id, and id -> label."""

# A list of labels may well start with the label "{", but not go on with a quoted string and a colon.
_STARTS_A_DICT = re.compile(r"""\s*\{(?:[^\S\n]*\S|\s*+(?:\#.*\s*)*+[ub]?(['"]).*\1\s*:)""")


def read_vocab_file(path: PathLike) -> LabelIndex:
    """Read a dict of label -> id, pickled or written out, or a file with one label per line."""
    if suffix_of(path) == ".pkl":
        ids = read_pickle(path)
        if not isinstance(ids, dict):
            raise DataError(f"{path} must hold a dict of label -> id, not a {type(ids).__name__}.")
        return index_labels(((place, *entry) for place, entry in enumerate(ids.items(), 1)), path, "entry")
    text = read_text(path)
    if _STARTS_A_DICT.match(text):
        return index_labels(parse_dict(text, path), path, "line")
    # White space at the end of a line is an accident, unless it is the whole label, as in a list of characters.
    lines = [line if len(line) == 1 else line.rstrip(" \t") for line in text.split("\n")]
    while lines and not lines[-1]:
        lines.pop()
    return index_labels(((index + 1, label, index) for index, label in enumerate(lines)), path, "line")


def index_labels(entries: Iterable[tuple[int, Any, Any]], source: object, unit: str) -> LabelIndex:
    """Check and index entries of (place, label, id). ``source`` and ``unit`` say in errors what a place is."""
    ids: dict[str, int] = {}
    labels: dict[int, str] = {}
    for place, label, index in entries:
        if not isinstance(label, str) or not isinstance(index, int) or index < 0:
            raise DataError(f"{source}, {unit} {place}: expected a label and an id from 0, got {label!r}: {index!r}.")
        if label in ids and label:  # Each blank line keeps an id free.
            raise DataError(
                f"{source}, {unit} {place}: the label {label!r} is there twice. It has the id {ids[label]}."
            )
        ids[label] = index
        labels[index] = max(label, labels.get(index, label))
    if not ids:
        raise DataError(f"{source} is empty, but a vocabulary needs labels.")
    for index in range(len(labels)):
        if index not in labels:
            raise DataError(f"{source}: no label has the id {index}, though the ids go up to {max(labels)}.")
    return ids, [labels[index] for index in range(len(labels))]
