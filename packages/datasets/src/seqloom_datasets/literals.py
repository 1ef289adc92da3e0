"""Parsing data files that are written as Python or JSON lists and dicts, without evaluating them.

``ast.literal_eval`` would need a syntax tree of a hundred times the file's size, and knows neither ``nan`` nor which
of two equal keys came first. This parser yields the outermost container's entries one by one, with their lines.
"""

import ast
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from seqloom.errors import DataError

MAX_DEPTH = 32
MAX_VALUES = 500_000
"""In one entry of the outermost container. An empty list takes thirty times the memory of its text."""
MAX_DIGITS = 100
_MAX_KEY = 2**61
"""Python hashes numbers modulo this, so larger keys could all be chosen to collide."""

# Repeats are possessive wherever they could be long, so that time and memory stay in proportion to the text.
_TOKEN = re.compile(
    r"""(?:\s+|\#[^\n]*)*+(?:
        (?P<mark>[][{}(),:])
      | (?P<plain>'(?!'')[^'\\\n]*+'|"(?!"")[^"\\\n]*+")
      | (?P<string>[uUrRbB]{0,2}(?:'''(?:[^'\\]|\\.|'(?!''))*+'''|\"""(?:[^"\\]|\\.|"(?!""))*+\"""
                                  |'(?!'')(?:[^'\\\n]|\\.)*+'|"(?!"")(?:[^"\\\n]|\\.)*+"))
      | (?P<int>[-+]?[0-9]++(?![.eE]))
      | (?P<float>[-+]?(?:(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?
                         |(?:np\.|numpy\.)?(?:inf|nan|Infinity|NaN)\b))
      | (?P<other>\w[\w.]*+|.|\Z)
    )""",
    re.VERBOSE | re.DOTALL,
)
_CONSTANTS = {"None": None, "True": True, "False": False, "null": None, "true": True, "false": False}
_CLOSING = {"[": "]", "(": ")", "{": "}"}
_CONVERSION = re.compile(r"float|(?:np|numpy)\.(?:float|u?int|str_)[0-9]*")
"""As in ``float('inf')``, or in what NumPy 2 prints for its scalars."""


@dataclass(frozen=True)
class Call:
    """``name(*args, **kwargs)`` as it was written. Nothing is called."""

    name: str
    args: list[Any]
    kwargs: dict[str, Any]


def parse_list(text: str, source: object) -> Iterator[tuple[int, Any]]:
    """The items of a list, each after its line number. ``source`` names the file in errors."""
    return _Parser(text, source).outermost("[", "a list")


def parse_dict(text: str, source: object, calls: Collection[str] = ()) -> Iterator[tuple[int, Any, Any]]:
    """The line number, key and value of each entry of a dict. A value may be a :class:`Call` of one of ``calls``."""
    entries = _Parser(text, source, calls).outermost("{", "a dict")
    return ((line, key, value) for line, (key, value) in entries)


def parse_value(text: str, source: object) -> Any:
    """The one value that the text spells."""
    parser = _Parser(text, source)
    value = parser.value(0)
    parser.expect_end()
    return value


class _Parser:
    def __init__(self, text: str, source: object, calls: Collection[str] = ()):
        self.text, self.source, self.calls = text, source, calls
        self.matches = _TOKEN.finditer(text)
        self.num_values, self.had_comma = 0, False
        self.advance()

    def advance(self) -> None:
        self.match = next(self.matches)
        self.kind = self.match.lastgroup or ""
        self.token = self.match[self.kind]

    def outermost(self, opening: str, what: str) -> Iterator[tuple[int, Any]]:
        self.expect(opening, what)
        line, counted = 1, 0
        while self.token != _CLOSING[opening]:
            start, self.num_values = self.match.start(self.kind), 0
            line, counted = line + self.text.count("\n", counted, start), start
            yield line, self.entry(opening, 1)
        self.advance()
        self.expect_end()

    def entry(self, opening: str, depth: int) -> Any:
        """One item, or one pair of key and value, with the comma behind it."""
        entry = self.value(depth)
        if opening == "{":
            if not isinstance(entry, str) and not _is_key(entry):
                raise self.error("a dict's key must be a string, a number of up to 18 digits, or a tuple of those")
            self.expect(":", "':'")
            entry = entry, self.value(depth)
        self.had_comma = self.token != _CLOSING[opening]
        if self.had_comma:
            self.expect(",", f"',' or {_CLOSING[opening]!r}")
        return entry

    def value(self, depth: int) -> Any:
        self.num_values += 1
        if self.num_values > MAX_VALUES:
            raise self.error(f"one entry holds more than {MAX_VALUES:,} values")
        kind, token = self.kind, self.token
        if kind in ("plain", "string"):
            return self.string()
        if token in _CLOSING:
            return self.container(token, depth + 1)
        if kind == "float":
            value: Any = _float(token)
        elif kind == "int":
            value = self.integer()
        elif token in _CONSTANTS:
            value = _CONSTANTS[token]
        elif token in self.calls and depth == 1:
            return self.call(depth + 1)
        elif _CONVERSION.fullmatch(token):
            return self.conversion(depth + 1)
        elif token in ("'", '"'):
            raise self.error("a string has no closing quote")
        else:
            raise self.unexpected("a string, number, list or dict (this is parsed, not run as code)")
        self.advance()
        return value

    def integer(self) -> int:
        digits = self.token.lstrip("+-")
        if len(digits) > MAX_DIGITS:
            raise self.error(f"a number has more than {MAX_DIGITS} digits")
        if digits[0] == "0" and digits.strip("0"):  # Such as the second half of 0,001.
            raise self.error(f"the number {self.token} starts with a zero. Write fractions like 0.5")
        return int(self.token)

    def string(self) -> str:
        """Adjacent strings are one, as ``pprint`` writes long ones."""
        result = ""
        while self.kind in ("plain", "string"):
            try:
                result += self.token[1:-1] if self.kind == "plain" else _unescape(self.token)
            except (SyntaxError, ValueError) as error:
                raise self.error(f"the string {self.token[:60]!r} is malformed: {error}") from None
            self.advance()
        return result

    def container(self, opening: str, depth: int) -> Any:
        self.enter(opening, depth)
        entries = []
        while self.token != _CLOSING[opening]:
            entries.append(self.entry(opening, depth))
        self.advance()
        if opening == "(":
            return entries[0] if len(entries) == 1 and not self.had_comma else tuple(entries)
        return dict(entries) if opening == "{" else entries

    def call(self, depth: int) -> Call:
        call = Call(self.token, [], {})
        self.advance()
        self.enter("(", depth)
        while self.token != ")":
            name = self.token
            if self.kind == "other" and name.isidentifier() and name not in (*_CONSTANTS, "float"):
                if name in call.kwargs:
                    raise self.error(f"{name[:60]} is given twice")
                self.advance()
                self.expect("=", f"'=' after {name[:60]}")
                call.kwargs[name] = self.entry("(", depth)
            elif call.kwargs:
                raise self.unexpected("name=value")
            else:
                call.args.append(self.entry("(", depth))
        self.advance()
        return call

    def conversion(self, depth: int) -> Any:
        name = self.token
        self.advance()
        value = self.container("(", depth)
        if name == "float" and isinstance(value, str) and (match := _TOKEN.fullmatch(value)) and match["float"]:
            return _float(match["float"])
        if not isinstance(value, str if "str" in name else int | float):
            raise self.error(f"{name}(...) cannot hold {value!r:.60}")
        return value

    def enter(self, opening: str, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self.error(f"it is nested more than {MAX_DEPTH} levels deep")
        self.expect(opening, repr(opening))

    def expect(self, token: str, what: str) -> None:
        if self.token != token:
            raise self.unexpected(what)
        self.advance()

    def expect_end(self) -> None:
        if self.token:
            raise self.unexpected("the end")

    def unexpected(self, what: str) -> DataError:
        found = repr(self.token[:60]) if self.token else "the end, so it may be truncated"
        return self.error(f"expected {what}, but found {found}")

    def error(self, reason: str) -> DataError:
        line = self.text.count("\n", 0, self.match.start(self.kind)) + 1
        return DataError(f"{self.source}, line {line}: {reason}.")


def _float(token: str) -> float:
    return float(token.replace("numpy.", "").replace("np.", ""))


def _is_key(key: Any) -> bool:
    parts = key if isinstance(key, tuple) else (key,)
    return all(isinstance(p, str | None) or (isinstance(p, int | float) and abs(p) < _MAX_KEY) for p in parts)


def _unescape(token: str) -> str:
    r"""The text of a string token. JSON goes first, since Python would misread its ``\/`` and ``\ud83d\ude00``."""
    try:
        value = json.loads(token, strict=False)
    except json.JSONDecodeError:
        value = ast.literal_eval(token)
    text: str = value.decode() if isinstance(value, bytes) else value
    text.encode()  # Half of a surrogate pair is no text, and would fail wherever it is stored.
    return text
