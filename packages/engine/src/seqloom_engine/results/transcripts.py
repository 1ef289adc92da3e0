"""Files of ``tag<TAB>text`` lines."""

import gzip
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from seqloom.errors import DataError
from seqloom_datasets.files import PathLike, decode, is_gzipped, open_binary
from seqloom_engine.log import log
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
            temporary = stack.enter_context(replacing(path.resolve()))  # A link is written through, and stays.
            temporary.write_bytes(gzip.compress(data) if is_gzipped(path) else data)


def warn_of_repeats(tags: Iterable[str]) -> None:
    """Say now what would make scoring fail later."""
    if repeated := [f"{tag!r:.100}" for tag, count in Counter(tags).items() if count > 1]:
        log.warning(f"The dataset has tags more than once, which `seqloom score` refuses: {some_of(repeated)}.")


def _line(tag: str, *fields: str) -> str:
    return "\t".join([printable(tag), *(" ".join(field.split()) for field in fields)]) + "\n"


def _with_numbers(tag: str) -> tuple[list[str | int], str]:
    """A key by which "line-2" comes before "line-10"."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", tag))], tag


def read_transcripts(path: PathLike) -> dict[str, str]:
    """The text of each tag."""
    texts: dict[str, str] = {}
    numbers: dict[str, list[str]] = {}
    with open_binary(path) as binary, decode(binary) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH + 1), ""), 1):
            tag, text = _split(line, f"{path}, line {number}")
            if tag:
                texts[tag] = text
                numbers.setdefault(tag, []).append(str(number))
    if repeated := [f"{tag!r:.100} (lines {some_of(lines)})" for tag, lines in numbers.items() if len(lines) > 1]:
        raise DataError(f"{path} has tags more than once: {some_of(repeated)}.")
    return texts


def _split(line: str, place: str) -> tuple[str, str]:
    """One word alone is a tag with no text, since editors remove a tab at the end."""
    tag, tab, text = line.partition("\t")
    tag, text = tag.strip(), text.strip()
    if len(line.rstrip("\n")) > MAX_LINE_LENGTH:
        raise DataError(f"{place}: a line may have up to {MAX_LINE_LENGTH:,} characters.")
    if not tab and len(tag.split()) > 1:
        raise DataError(f"{place}: there is no tab in {tag!r:.100}. Each line needs a tag, then a tab, then its text.")
    if text and not tag:
        raise DataError(f"{place}: there is no tag before the tab.")
    if "\t" in text:
        raise DataError(
            f"{place}: there are further columns, as in an n-best list. Each line needs just a tag, a tab and its text."
        )
    return tag, text
