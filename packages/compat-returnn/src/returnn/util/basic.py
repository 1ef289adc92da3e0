"""Small helpers that configs and recipes import."""

import getpass
import math
import os
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import returnn
from returnn._behavior import BehaviorVersion
from seqloom.util import NotSpecified
from seqloom_datasets import NumbersDict

__all__ = [
    "BehaviorVersion",
    "DictRefKeys",
    "FrozenDict",
    "NotSpecified",
    "NumbersDict",
    "OptionalNotImplementedError",
    "cf",
    "describe_returnn_version",
    "get_fwd_compat_kwargs",
    "get_login_username",
    "hms",
    "hms_fraction",
    "human_bytes_size",
    "human_size",
    "load_json",
    "model_epoch_from_filename",
    "prod",
]

K = TypeVar("K")
V = TypeVar("V")


class OptionalNotImplementedError(NotImplementedError):
    """A subclass leaves out a method that it need not have."""


class FrozenDict(dict[K, V]):
    """A dict that can be a key."""

    def __setitem__(self, key: K, value: V) -> NoReturn:
        raise ValueError("A FrozenDict cannot be changed.")

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)


class DictRefKeys(MutableMapping[K, V]):
    """A dict that tells its keys apart by identity, so they need no hash and no usable ``==``."""

    def __init__(self, items: Mapping[K, V] | Iterable[tuple[K, V]] | None = None, /, **kwargs: V):
        self._entries: dict[int, tuple[K, V]] = {}
        self.update(items or (), **kwargs)

    def __getitem__(self, key: K) -> V:
        return self._entries[id(key)][1]

    def __setitem__(self, key: K, value: V) -> None:
        self._entries[id(key)] = key, value

    def __delitem__(self, key: K) -> None:
        del self._entries[id(key)]

    def __iter__(self) -> Iterator[K]:
        return (key for key, _ in self._entries.values())

    def __len__(self) -> int:
        return len(self._entries)


def cf(filename: str) -> str:
    """The path to read a file from. That is the path itself: use ``CachedFile`` for a local copy."""
    return filename


def describe_returnn_version() -> str:
    """``returnn.__version__``."""
    return returnn.__version__


def get_fwd_compat_kwargs() -> dict[str, Any]:
    """A keyword that no function expects. Passing it makes sure that a callback takes ``**kwargs``."""
    return {f"__fwd_compat_random_arg_{os.getpid() % 1000:03d}": None}


def get_login_username() -> str:
    """The account that runs this process, whatever the environment says."""
    if os.name != "posix":
        return getpass.getuser()
    import pwd

    return pwd.getpwuid(os.getuid()).pw_name


def hms(s: float) -> str:
    """Seconds as ``1:01:40``."""
    return f"{int(s // 3600)}:{int(s // 60 % 60):02d}:{int(s % 60):02d}"


def hms_fraction(s: float, decimals: int = 4) -> str:
    """Seconds as ``1:01:40.1235``."""
    s = round(s, decimals)
    return hms(s) + f"{s % 1:.{decimals}f}"[1:]


def human_size(n: float, factor: int = 1000, frac: float = 0.8, prec: int = 1) -> str:
    """A number as ``123.5K``. The next unit is used above ``frac`` of it."""
    power = sum(n > frac * factor**power for power in range(1, 5))
    return f"{n / factor**power:.{prec}f}{'KMGT'[power - 1]}" if power else str(n)


def human_bytes_size(n: float, factor: int = 1024, frac: float = 0.8, prec: int = 1) -> str:
    """A number of bytes as ``120.6KB``."""
    return human_size(n, factor, frac, prec) + "B"


def load_json(filename: str | None = None, content: str | None = None) -> Any:
    """Parse a JSON file or text that may have ``//`` and ``/* */`` comments."""
    from seqloom_engine.config.commented_json import parse_json

    text = Path(filename).read_text(encoding="utf-8-sig") if filename is not None else content or ""
    return parse_json(text, filename or "The text")


def model_epoch_from_filename(filename: str) -> int | None:
    """The epoch in a name such as ``net/epoch.012.pt``."""
    from seqloom_engine.storage.model_files import epoch_in_name

    return epoch_in_name(filename)


def prod(ls: Iterable[Any]) -> Any:
    """The product of numbers, or of dims."""
    return math.prod(ls)
