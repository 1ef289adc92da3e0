"""Rows of CSV, TSV and JSON Lines files."""

import collections
import csv
import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from seqloom.errors import ConfigError, DataError
from seqloom_datasets.files import decode, numbered_lines, open_binary, suffix_of

Rows = Iterator[tuple[int, dict[str, Any]]]
"""Line numbers with their rows. Column names are in the form that :func:`column_name` gives."""

_JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")
SUFFIXES = (*_JSON_SUFFIXES, ".csv", ".tsv")
_DELIMITERS = ",\t;|"


def column_name(name: str) -> str:
    """The form in which names are compared."""
    return name.strip().lower().replace(" ", "_").replace("-", "_")


def read_rows(path: str, expected: Collection[str]) -> Rows:
    """The rows of a file. A table's header must have one of the ``expected`` columns, which shows its delimiter."""
    suffix = suffix_of(path)
    if suffix in _JSON_SUFFIXES:
        return _json_rows(path)
    if suffix in (*SUFFIXES, ".txt"):
        return _table_rows(path, expected)
    raise ConfigError(f"The format of {path} is unknown. Its name must end in .jsonl, .csv or .tsv.")


def _json_rows(path: str) -> Rows:
    for number, line in numbered_lines(path):
        try:
            stored = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise DataError(f"{path}, line {number}: each line must be one JSON object ({error}).") from None
        if not isinstance(stored, dict):
            raise DataError(f"{path}, line {number}: each line must be one JSON object, not {line[:40]}.")
        row = {column_name(name): value for name, value in stored.items()}
        if len(row) < len(stored):
            _refuse_repeats(map(column_name, stored), f"{path}, line {number}")
        yield number, row


def _table_rows(path: str, expected: Collection[str]) -> Rows:
    with open_binary(path) as file, decode(file) as text:
        lines = (line.removeprefix("\ufeff") for line in text)  # Each of several joined files may bring a BOM.
        filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip(_DELIMITERS + ' "\n'))
        first, header = next(filled, (0, ""))
        if not header:
            return
        is_tsv = suffix_of(path) == ".tsv"
        delimiter, titles = _split_header(header, expected, is_tsv, f"{path}, line {first}")
        names = [column_name(title) for title in titles]
        while not names[-1]:
            names.pop()
        # Common Voice and others put texts into TSV as they are. A program that quotes every cell quotes the header.
        has_quoting = not is_tsv or delimiter != "\t" or '"' in header
        first_width = 0
        for number, cells in _records(lines, delimiter, has_quoting, path, first):
            if not any(cells) or cells == titles:  # Files that were joined repeat their header.
                continue
            # A delimiter at the end of every row is harmless. In one row, it shows that the cells have shifted.
            first_width = first_width or len(cells)
            if any(cells[len(names) :]) or (len(cells) != first_width and max(len(cells), first_width) > len(titles)):
                raise DataError(
                    f"{path}, line {number}: there are {len(cells)} cells, but {len(names)} columns"
                    + (f", and {first_width} cells in the first row. " if first_width > len(cells) else ". ")
                    + (f"Put a cell that holds {delimiter!r} in double quotes." if has_quoting else "Remove the tab.")
                )
            yield number, dict(zip(names, cells, strict=False))


def _split_header(header: str, expected: Collection[str], is_tsv: bool, place: str) -> tuple[str, list[str]]:
    """The delimiter that gives the most columns with an expected one among them, and those columns."""
    splits = []
    for delimiter in "\t" * is_tsv + _DELIMITERS:
        try:
            titles = [title.strip() for title in next(csv.reader([header], delimiter=delimiter, skipinitialspace=True))]
        except csv.Error as error:
            raise DataError(f"{place}: {error}.") from None
        if any(column_name(title) in expected for title in titles):
            splits.append((delimiter, titles))
    if not splits:
        raise DataError(
            f"{place}: expected a header with one of the columns {', '.join(expected)}, got {header.strip()[:80]!r}."
        )
    delimiter, titles = max(splits, key=lambda split: len(split[1]))
    _refuse_repeats(map(column_name, filter(None, titles)), place)
    return delimiter, titles


def _records(
    lines: Iterable[str], delimiter: str, has_quoting: bool, path: str, lines_before: int
) -> Iterator[tuple[int, list[str]]]:
    """The stripped cells of each row, after the line on which it starts."""
    quoting: Any = csv.QUOTE_MINIMAL if has_quoting else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
    number = lines_before + 1
    try:
        for cells in reader:
            yield number, [cell.strip() for cell in cells]
            number = lines_before + reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{path}, line {number}: {error}. Quotes inside a cell must be doubled.") from None


def _refuse_repeats(names: Iterable[str], place: str) -> None:
    for name, count in collections.Counter(names).items():
        if count > 1:
            raise DataError(f"{place}: the column {name!r} is there twice.")
