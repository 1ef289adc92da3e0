"""Opening users' files. Nothing in them is executed, and every failure names the file."""

import contextlib
import gzip
import io
import os
import pickle
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from seqloom.errors import DataError, SeqloomError

PathLike = str | os.PathLike[str]

MAX_TEXT_BYTES = 4 * 2**30
"""For a file that is read whole. An OggZip's index of ten million recordings has about half as many."""


class MissingFileError(DataError, FileNotFoundError):
    """A data file does not exist."""


class ExistingFileError(DataError, FileExistsError):
    """Writing would overwrite a file."""


def as_paths(paths: Any) -> list[str]:
    """One path or several, as a list of strings."""
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def suffix_of(path: PathLike) -> str:
    """The file's suffix in lower case, ignoring ``.gz``."""
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


def is_gzipped(path: PathLike) -> bool:
    """Whether the file's name says so."""
    return os.fspath(path).lower().endswith(".gz")


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Turn the failures of opening, unpacking and decoding a file into errors that name it."""
    try:
        yield
    except SeqloomError:
        raise
    except FileNotFoundError:
        raise MissingFileError(f"{path} does not exist (the working directory is {Path.cwd()}).") from None
    except (IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise DataError(f"{path} cannot be opened: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        near = bytes(error.object[max(error.start - 20, 0) : error.end + 20])
        raise DataError(f"{path} is not UTF-8, near {near!r}. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise DataError(f"{path} cannot be read, and may be truncated or damaged: {error}") from error


@contextlib.contextmanager
def open_binary(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file, unpacking it if its name ends in ``.gz``."""
    opener: Any = gzip.open if is_gzipped(path) else open
    with reading(path), opener(path, "rb") as file:
        yield file


def decode(file: IO[bytes]) -> IO[str]:
    """Read UTF-8 with or without a BOM, with any platform's line ends. Unicode's line separators do not end a line."""
    return io.TextIOWrapper(file, encoding="utf-8-sig")


def read_text(path: PathLike) -> str:
    """A whole text file."""
    with open_binary(path) as file:
        return read_whole(file, path)


def read_whole(file: IO[bytes], name: PathLike, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """All the text of an open file, which is closed afterwards."""
    with reading(name):
        if file.seekable():  # Seeking finds the unpacked size too, without holding what it passes.
            file.seek(max_bytes)
            if file.read(1):
                raise DataError(f"{name} is larger than the {max_bytes >> 20:,} MiB that such a file may have.")
            file.seek(0)
        with decode(file) as text:
            return text.read()


def numbered_lines(path: PathLike) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, each with its number from 1.

    Spaces and tabs are stripped. Other white space stays, since it may be a symbol, as a no-break space in BPE codes.
    """
    with open_binary(path) as file, decode(file) as lines:
        for number, line in enumerate(lines, 1):
            if line := line.strip(" \t\n"):
                yield number, line


class _PlainUnpickler(pickle.Unpickler):
    _ALLOWED = frozenset({("collections", "OrderedDict"), ("builtins", "set"), ("builtins", "frozenset")})

    def find_class(self, module: str, name: str) -> Any:
        if ("builtins" if module == "__builtin__" else module, name) not in self._ALLOWED:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}, and loading that could run code")
        return super().find_class(module, name)


def read_pickle(path: PathLike) -> Any:
    """Load a pickle of numbers, strings and plain containers, and refuse any other."""
    with open_binary(path) as file:
        try:
            return _PlainUnpickler(file, encoding="utf-8").load()
        except Exception as error:  # Damaged pickles raise almost any type.
            raise DataError(f"{path} is not a pickle of plain lists, dicts, strings and numbers: {error}") from None
