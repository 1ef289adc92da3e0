"""Rows of CSV, TSV and JSON Lines files."""

import csv
import itertools
import json
from collections.abc import Collection, Iterator
from typing import Any

from seqloom.errors import ConfigError, DataError
from seqloom_datasets.files import decode, numbered_lines, open_binary, suffix_of

Rows = Iterator[tuple[int, dict[str, Any]]]
"""Line numbers with their rows. Column names are in the form that :func:`column_name` gives."""

_DELIMITERS = ",\t;|"


def column_name(name: str) -> str:
    """The form in which names are compared."""
    return name.strip().lower().replace(" ", "_")


def read_rows(path: str, expected: Collection[str]) -> Rows:
    """The rows of a file. A table's header must have one of the ``expected`` columns, which shows its delimiter."""
    suffix = suffix_of(path)
    if suffix in (".jsonl", ".json", ".ndjson"):
        return _json_rows(path)
    if suffix in (".csv", ".tsv", ".txt"):
        return _table_rows(path, expected, has_quoting=suffix != ".tsv")
    raise ConfigError(f"The format of {path} is unknown. Its name must end in .jsonl, .csv or .tsv.")


def _json_rows(path: str) -> Rows:
    for number, line in numbered_lines(path):
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise DataError(f"{path}, line {number}: each line must be one JSON object ({error}).") from None
        if not isinstance(row, dict):
            raise DataError(f"{path}, line {number}: each line must be one JSON object, not {line[:40]}.")
        yield number, {column_name(name): value for name, value in row.items()}


def _table_rows(path: str, expected: Collection[str], has_quoting: bool) -> Rows:
    with open_binary(path) as file:
        lines = decode(file)
        skipped, header = next(((n, line) for n, line in enumerate(lines) if line.strip(_DELIMITERS + " \n")), (0, ""))
        if not header:
            return
        for delimiter in _DELIMITERS:
            names = [column_name(name.strip(' "\n')) for name in header.split(delimiter)]
            if any(name in expected for name in names):
                break
        else:
            raise DataError(
                f"{path}, line {skipped + 1}: expected a header with one of the columns {', '.join(expected)}, "
                f"got {header.strip()[:80]!r}."
            )
        if twice := [name for name in names if name and names.count(name) > 1]:
            raise DataError(f"{path}, line {skipped + 1}: the column {twice[0]!r} is there twice.")
        quoting: Any = csv.QUOTE_MINIMAL if has_quoting else csv.QUOTE_NONE
        reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
        while True:
            number = skipped + reader.line_num + 2
            try:
                if (cells := next(reader, None)) is None:
                    return
            except csv.Error as error:
                raise DataError(f"{path}, line {number}: {error}. Quotes inside a cell must be doubled.") from None
            cells = [cell.strip() for cell in cells]
            if any(cell for name, cell in itertools.zip_longest(names, cells) if name is None):
                raise DataError(
                    f"{path}, line {number}: there are {len(cells)} cells, but {len(names)} columns. "
                    f"Put a cell that holds {delimiter!r} in double quotes."
                )
            if any(cells):
                yield number, dict(zip(names, cells, strict=False))
