"""Files that list tags, or give a length for each."""

from collections.abc import Iterator

import numpy as np

from seqloom.errors import DataError
from seqloom_datasets.arrays import Array
from seqloom_datasets.files import PathLike, numbered_lines, read_pickle, read_text, suffix_of
from seqloom_datasets.literals import parse_dict
from seqloom_datasets.strings import PackedStrings, Strings


def read_tags(path: PathLike) -> Iterator[str]:
    """The tags in a file with one per line, or in a pickled list."""
    if suffix_of(path) != ".pkl":
        return (tag for _, line in numbered_lines(path) if (tag := line.strip()))
    tags = read_pickle(path)
    if not isinstance(tags, list | tuple | set | frozenset) or not all(isinstance(tag, str) for tag in tags):
        raise DataError(f"{path} must hold a list of tags.")
    return iter(tags)


def read_lengths(path: PathLike, tags: Strings, key: str = "data") -> Array:
    """The length of each tag, from a file with a dict of tag -> length, or of tag -> {key: length}."""
    listed, lengths = PackedStrings(), []
    for line, tag, length in parse_dict(read_text(path), path):
        length = length.get(key) if isinstance(length, dict) else length
        if not isinstance(tag, str) or not isinstance(length, int | float) or not 0 <= length < 2**63:
            raise DataError(f"{path}, line {line}: expected a tag and its length, got {tag!r:.80}: {length!r:.80}.")
        listed.append(tag)
        lengths.append(length)
    values = np.array(lengths)
    for row in np.flatnonzero(values != values[listed.find(listed)])[:1]:
        raise DataError(f"{path} gives the tag {listed[row]!r} two different lengths.")
    rows = listed.find(tags)
    if (rows < 0).any():
        raise DataError(f"{path} has no length for the tag {tags[int(rows.argmin())]!r}.")
    found: Array = values[rows]
    return found
