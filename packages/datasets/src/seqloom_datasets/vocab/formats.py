"""Vocabulary files."""

import re
import warnings
from collections.abc import Iterable
from typing import Any

from seqloom.errors import DataError
from seqloom_datasets.files import PathLike, numbered_lines, read_pickle, read_text, suffix_of
from seqloom_datasets.literals import MAX_DIGITS, parse_dict

LabelIndex = tuple[dict[str, int], list[str]]
"""Label -> id, and id -> label."""

# A list of labels may well start with "{", "{:" or "{NOISE}", but does not go on with a key and its value.
_STARTS_A_DICT = re.compile(
    r"""(?:\s|\#.*)*+\{(?:
        .+?:[^\S\n]*+\S
      | (?:\s|\#.*)*+(?:[ub]?(['"]).*\1\s*+:|\d++:\ *+['"]|\}\s*+\Z)
    )""",
    re.VERBOSE,
)
_LABEL_AND_NUMBER = re.compile(r"(\S++)[ \t]++-?\d[-\d.e]*+")


def read_vocab_file(path: PathLike) -> LabelIndex:
    """Read a dict of label -> id, pickled or written out, or a file with one label per line."""
    if suffix_of(path) == ".pkl":
        ids = read_pickle(path)
        if not isinstance(ids, dict):
            raise DataError(f"{path} must hold a dict of label -> id, not a {type(ids).__name__}.")
        return index_labels(((place, *entry) for place, entry in enumerate(ids.items(), 1)), path, "entry")
    text = read_text(path)
    if _holds_a_dict(path, text):
        return index_labels(parse_dict(text, path), path, "line")
    # White space at the end of a line is an accident, unless it is the whole label, as in a list of characters.
    lines = [line if len(line) == 1 else line.rstrip(" \t") for line in text.split("\n")]
    while lines and not lines[-1]:
        lines.pop()
    index = index_labels(((place + 1, label, place) for place, label in enumerate(lines)), path, "line")
    _warn_of_slips(lines, path)
    return index


def read_special_symbols(path: PathLike) -> dict[str, Any]:
    """Read a dict of options such as ``bos_label``, each a label or an id, and ``control_symbols``, a dict of them."""
    stored = {}
    for line, option, value in parse_dict(read_text(path), path):
        is_group = option in ("control_symbols", "user_defined_symbols")
        if is_group and not isinstance(value, dict | None):
            raise DataError(f"{path}, line {line}: {option} must be a dict of name -> label, not {value!r:.80}.")
        if not all(isinstance(label, str | int | None) for label in ((value or {}).values() if is_group else [value])):
            raise DataError(f"{path}, line {line}: {option!r:.80} needs labels or ids, not {value!r:.80}.")
        stored[option] = value
    return stored


def read_symbol_map(path: PathLike) -> LabelIndex:
    """Read a dict of symbol -> id, or lines of ``symbol id``."""
    if suffix_of(path) == ".pkl" or _holds_a_dict(path, read_text(path)):
        return read_vocab_file(path)
    entries = []
    for number, line in numbered_lines(path):
        symbol, _, index = line.replace("\t", " ").rpartition(" ")
        if not symbol or not index.isdecimal() or len(index) > MAX_DIGITS:
            raise DataError(f"{path}, line {number}: expected a symbol and its id, got {line!r:.80}.")
        entries.append((number, symbol.rstrip(" "), int(index)))
    return index_labels(entries, path, "line")


def _holds_a_dict(path: PathLike, text: str) -> bool:
    """Whether a vocabulary's text is meant as a dict, and not as lines."""
    return suffix_of(path) in (".json", ".py") or bool(_STARTS_A_DICT.match(text))


def _warn_of_slips(labels: list[str], path: PathLike) -> None:
    """These lists are valid, and stored models depend on their ids, but they are seldom what was meant."""
    if "" in labels:
        warnings.warn(
            f"{path}, line {labels.index('') + 1} is blank, and each blank line takes an id. "
            "If that is meant, write the vocabulary as a dict of label -> id.",
            stacklevel=1,
        )
    pairs = [_LABEL_AND_NUMBER.fullmatch(label) for label in labels] if _LABEL_AND_NUMBER.fullmatch(labels[0]) else []
    if len({pair[1] for pair in pairs if pair}) == len(labels) > 1:
        warnings.warn(
            f"Each line of {path} ends in a number, as {labels[0]!r:.80} does, and that is read as part of the label. "
            "Keep only the labels, or write the vocabulary as a dict of label -> id.",
            stacklevel=1,
        )


def index_labels(entries: Iterable[tuple[int, Any, Any]], source: object, unit: str) -> LabelIndex:
    """Check and index entries of (place, label, id). ``source`` and ``unit`` say in errors what a place is."""
    ids: dict[str, int] = {}
    labels: dict[int, str] = {}
    for place, label, index in entries:
        if not isinstance(label, str) or not isinstance(index, int) or index < 0:
            raise DataError(
                f"{source}, {unit} {place}: expected a label and an id from 0, got {label!r:.80}: {index!r:.80}."
            )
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
