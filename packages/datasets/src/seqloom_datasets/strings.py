"""Long lists of strings, such as tags, without a Python object for each.

Ten million ``str`` objects take a gigabyte, and reading them changes their reference counts, which makes every forked
worker copy them.
"""

import functools
import itertools
from abc import abstractmethod
from array import array
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from seqloom_datasets.arrays import Array


class Strings(Collection[str]):
    """A read-only list of strings that can look up many at once."""

    @abstractmethod
    def __getitem__(self, index: int) -> str: ...

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, string: object) -> bool:
        return isinstance(string, str) and self.find([string])[0] >= 0

    def find(self, strings: Iterable[str]) -> Array:
        """The index at which each string first occurs, or -1."""
        found = [np.zeros(0, np.int64)]
        remaining = iter(strings)
        while block := list(itertools.islice(remaining, 2**16)):
            found.append(self._find_block(block))
        return np.concatenate(found)

    def _find_block(self, strings: list[str]) -> Array:
        hashes, indices = self._by_hash
        wanted = np.fromiter(map(hash, strings), np.int64, len(strings))
        found = np.full(len(strings), -1)
        slots, rows = hashes.searchsorted(wanted), np.arange(len(strings))
        while len(rows):  # A second round happens only if two strings have one hash.
            rows = rows[slots[rows] < len(hashes)]
            rows = rows[hashes[slots[rows]] == wanted[rows]]
            candidates = indices[slots[rows]]
            pairs = zip(candidates.tolist(), rows.tolist(), strict=True)
            equal = np.array([self[index] == strings[row] for index, row in pairs], bool)
            found[rows[equal]] = candidates[equal]
            rows = rows[~equal]
            slots[rows] += 1
        return found

    @functools.cached_property
    def _by_hash(self) -> tuple[Array, Array]:
        hashes = np.fromiter(map(hash, self), np.int64, len(self))
        indices = np.argsort(hashes, kind="stable")
        return hashes[indices], indices


class PackedStrings(Strings):
    """Strings stored back to back as UTF-8: 8 bytes each, plus their text."""

    def __init__(self, strings: Iterable[str] = ()):
        self._text = bytearray()
        self._bounds = array("q", [0])
        for string in strings:
            self.append(string)

    def append(self, string: str) -> None:
        """Add a string."""
        self._text += string.encode()
        self._bounds.append(len(self._text))
        self.__dict__.pop("_by_hash", None)

    def extend_encoded(self, strings: list[bytes]) -> None:
        """Add many strings that are UTF-8 already."""
        ends = len(self._text) + np.cumsum(np.fromiter(map(len, strings), np.int64, len(strings)))
        self._bounds.frombytes(ends.tobytes())
        self._text += b"".join(strings)
        self.__dict__.pop("_by_hash", None)

    def truncate(self, count: int) -> None:
        """Keep only the first strings."""
        del self._text[self._bounds[count] :], self._bounds[count + 1 :]
        self.__dict__.pop("_by_hash", None)

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, index: int) -> str:
        return self._text[self._bounds[index] : self._bounds[index + 1]].decode()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PackedStrings) and self._bounds == other._bounds and self._text == other._text


class NumberedStrings(Strings):
    """``PREFIX0``, ``PREFIX1``, ..., which take no memory."""

    def __init__(self, prefix: str, count: int):
        self.prefix, self.count = prefix, count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> str:
        return f"{self.prefix}{index}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NumberedStrings) and (self.prefix, self.count) == (other.prefix, other.count)

    def _find_block(self, strings: list[str]) -> Array:
        return np.array([self._find_one(string) for string in strings], np.int64)

    def _find_one(self, string: str) -> int:
        number = string[len(self.prefix) :]
        return int(number) if number.isdecimal() and int(number) < self.count and self[int(number)] == string else -1
