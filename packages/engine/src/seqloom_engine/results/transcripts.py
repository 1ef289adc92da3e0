"""Files of ``tag<TAB>text`` lines."""

import gzip
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from seqloom.errors import DataError
from seqloom_datasets.files import PathLike, decode, open_binary
from seqloom_engine.storage.atomic import replacing

MAX_LINE_LENGTH = 1_000_000
"""Aligning two lines takes time in proportion to the product of their lengths."""
_NAMED = 10


def printable(text: str) -> str:
    """The text with backslash escapes for control characters, line breaks and whatever else is invisible."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def some_of(items: Sequence[str]) -> str:
    """The first few, for a message."""
    return ", ".join(items[:_NAMED]) + (f" and {len(items) - _NAMED:,} more" if len(items) > _NAMED else "")


def write_transcripts(files: Mapping[Path, Iterable[Sequence[str]]]) -> None:
    """Write rows that start with a tag, in the order of the tags. No file is replaced before all are written."""
    with ExitStack() as stack:
        for path, rows in files.items():
            lines = (_line(*row) for row in sorted(rows, key=lambda row: _with_numbers(row[0])))
            data = "".join(lines).encode(errors="backslashreplace")
            stack.enter_context(replacing(path)).write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)


def _line(tag: str, *fields: str) -> str:
    return "\t".join([printable(tag), *(" ".join(field.split()) for field in fields)]) + "\n"


def _with_numbers(tag: str) -> list[str | tuple[int, str]]:
    """A key by which "line-2" comes before "line-10"."""
    return [(len(part), part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", tag))]


def read_transcripts(path: PathLike) -> dict[str, str]:
    """The text of each tag. A line without a tab is a tag with no text, since editors remove a tab at the end."""
    texts: dict[str, str] = {}
    numbers: dict[str, list[str]] = {}
    with open_binary(path) as binary, decode(binary) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH + 1), ""), 1):
            if len(line.rstrip("\n")) > MAX_LINE_LENGTH:
                raise DataError(f"{path}, line {number}: a line may have up to {MAX_LINE_LENGTH:,} characters.")
            tag, _, text = (part.strip() for part in line.partition("\t"))
            if text and not tag:
                raise DataError(f"{path}, line {number}: there is no tag before the tab.")
            if tag:
                texts[tag] = text
                numbers.setdefault(tag, []).append(str(number))
    if repeated := [f"{tag!r:.100} (lines {some_of(lines)})" for tag, lines in numbers.items() if len(lines) > 1]:
        raise DataError(f"{path} has tags more than once: {some_of(repeated)}.")
    return texts
