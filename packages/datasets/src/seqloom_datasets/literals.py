"""Parsing data files that are written as Python lists and dicts, without evaluating them.

``ast.literal_eval`` would need a syntax tree of a hundred times the file's size, and knows neither ``nan`` nor which
of two equal keys came first. This parser yields the outermost container's entries one by one, with their lines.
"""

import ast
import math
import re
from collections.abc import Iterator
from typing import Any

from seqloom.errors import DataError

MAX_DEPTH = 32

_TOKEN = re.compile(
    r"""(?:\s+|\#[^\n]*)*+(?:
        (?P<mark>[][{}(),:])
      | (?P<plain>'(?!'')[^'\\\n]*'|"(?!"")[^"\\\n]*")
      | (?P<string>[uUrRbB]{0,2}(?:'''(?:[^\\]|\\.)*?'''|\"""(?:[^\\]|\\.)*?\"""
                                  |'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+"))
      | (?P<int>[-+]?\d{1,100}+(?![.\deE]))
      | (?P<float>[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?:inf|nan)\b))
      | (?P<wrapper>(?:np|numpy)\.(?:float|int|str_)\d*(?=\())
      | (?P<other>\w+|.|\Z)
    )""",
    re.VERBOSE | re.DOTALL,
)
_CONSTANTS = {"None": None, "True": True, "False": False, "Infinity": math.inf, "NaN": math.nan}
_CLOSING = {"[": "]", "(": ")", "{": "}"}


def parse_list(text: str, source: object) -> Iterator[tuple[int, Any]]:
    """The items of a list, each after its line number. ``source`` names the file in errors."""
    return _Parser(text, source).outermost("[", "a list")


def parse_dict(text: str, source: object) -> Iterator[tuple[int, Any, Any]]:
    """The line number, key and value of each entry of a dict."""
    return ((line, key, value) for line, (key, value) in _Parser(text, source).outermost("{", "a dict"))


class _Parser:
    def __init__(self, text: str, source: object):
        self.text, self.source = text, source
        self.matches = _TOKEN.finditer(text)
        self.advance()

    def advance(self) -> None:
        self.match = next(self.matches)
        self.kind = self.match.lastgroup or ""
        self.token = self.match[self.kind]

    def outermost(self, opening: str, what: str) -> Iterator[tuple[int, Any]]:
        self.expect(opening, what)
        line, counted = 1, 0
        while self.token != _CLOSING[opening]:
            start = self.match.start(self.kind)
            line, counted = line + self.text.count("\n", counted, start), start
            yield line, self.entry(opening, 1)
        self.advance()
        if self.token:
            raise self.unexpected("the end of the file")

    def entry(self, opening: str, depth: int) -> Any:
        """One item, or one pair of key and value, with the comma behind it."""
        entry = self.value(depth)
        if opening == "{":
            if not isinstance(entry, str | bytes | int | float):
                raise self.error("a dict's key must be a string or a number")
            self.expect(":", "':'")
            entry = entry, self.value(depth)
        self.had_comma = self.token != _CLOSING[opening]
        if self.had_comma:
            self.expect(",", f"',' or {_CLOSING[opening]!r}")
        return entry

    def value(self, depth: int) -> Any:
        if self.kind == "wrapper":  # How NumPy 2 prints its scalars.
            self.advance()
        kind, token = self.kind, self.token
        if kind in ("plain", "string"):
            return self.string()
        if token in _CLOSING:
            return self.container(token, depth + 1)
        if kind not in ("int", "float") and token not in _CONSTANTS:
            raise self.unexpected("a string, number, list or dict (the file is parsed, not run as code)")
        self.advance()
        return int(token) if kind == "int" else float(token) if kind == "float" else _CONSTANTS[token]

    def string(self) -> str:
        """Adjacent strings are one, as ``pprint`` writes long ones."""
        result = ""
        while self.kind in ("plain", "string"):
            try:
                part = self.token[1:-1] if self.kind == "plain" else ast.literal_eval(self.token)
                result += part.decode() if isinstance(part, bytes) else part
            except (SyntaxError, ValueError) as error:
                raise self.error(f"the string {self.token[:60]} is malformed: {error}") from None
            self.advance()
        return result

    def container(self, opening: str, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise self.error(f"it is nested more than {MAX_DEPTH} levels deep")
        self.advance()
        entries = []
        while self.token != _CLOSING[opening]:
            entries.append(self.entry(opening, depth))
        self.advance()
        if opening == "(":
            return entries[0] if len(entries) == 1 and not self.had_comma else tuple(entries)
        return dict(entries) if opening == "{" else entries

    def expect(self, token: str, what: str) -> None:
        if self.token != token:
            raise self.unexpected(what)
        self.advance()

    def unexpected(self, what: str) -> DataError:
        found = repr(self.token[:60]) if self.token else "the end of the file, which may be truncated"
        return self.error(f"expected {what}, but found {found}")

    def error(self, reason: str) -> DataError:
        line = self.text.count("\n", 0, self.match.start(self.kind)) + 1
        return DataError(f"{self.source}, line {line}: {reason}.")
