"""The variables in ``PREFIX.index`` and ``PREFIX.data-00000-of-00001``, or in several such shards."""

import contextlib
import itertools
import math
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from seqloom.errors import CheckpointError
from seqloom.training import Checkpoint, DamagedFileError, Progress
from seqloom_netdict.checkpoint.crc import masked_crc32c
from seqloom_netdict.checkpoint.table import MalformedError, Message, table_entries

SUFFIX = ".index"
MAX_INDEX_BYTES = 8 << 20
MAX_VARIABLES = 50_000

_BFLOAT16 = 14
_DTYPES = {
    1: "<f4", 2: "<f8", 3: "<i4", 4: "u1", 5: "<i2", 6: "i1", 8: "<c8", 9: "<i8", 10: "?",
    _BFLOAT16: "<u2", 17: "<u2", 18: "<c16", 19: "<f2", 22: "<u4", 23: "<u8",
}  # fmt: skip
_NOT_NUMBERS = (7, 21)
"""Strings and variants, in which TensorFlow keeps its object graph and the state of iterators."""


@dataclass(frozen=True)
class _Entry:
    """Where a variable lies in its data file."""

    name: str
    dtype: int
    shape: tuple[int, ...]
    offset: int
    size: int
    checksum: int


def read_variables(path: str | os.PathLike[str]) -> dict[str, NDArray[Any]]:
    """The numeric variables of a TensorFlow checkpoint, by name. ``path`` is its prefix, or its ``.index`` file.

    All their checksums are verified, and a fault raises ``CheckpointError``. bfloat16 comes as float32.
    """
    prefix = os.fspath(path).removesuffix(SUFFIX)
    index = Path(prefix + SUFFIX)
    if not index.is_file():
        raise CheckpointError(f"The checkpoint {index} does not exist.")
    if index.stat().st_size > MAX_INDEX_BYTES:
        raise CheckpointError(f"{index} is larger than the {MAX_INDEX_BYTES >> 20} MiB that an index may have.")
    with _reading(index):
        shards = _read_index(index, prefix)
    variables: dict[str, NDArray[Any]] = {}
    for shard, entries in shards.items():
        if not shard.is_file():
            raise DamagedFileError(index, f"its data file {shard} is missing")
        with _reading(shard), shard.open("rb") as file:
            _check_extents(entries, shard.stat().st_size)
            variables |= {entry.name: _read_array(file, entry) for entry in entries}
    return dict(sorted(variables.items()))


def read_checkpoint(path: Path) -> Checkpoint:
    """The weights in one of RETURNN's checkpoints, apart from the counters that say how far its training had come."""
    arrays = read_variables(path)
    names = [name for name in ("epoch", "global_step") if name in arrays and arrays[name].shape == ()]
    counters = {name: int(arrays.pop(name)) for name in names if arrays[name].dtype.kind == "i"}
    if any(value < 0 for value in counters.values()):
        raise CheckpointError(f"{path} has a negative counter: {counters}.")
    return Checkpoint(arrays, Progress(counters.get("epoch"), counters.get("global_step")))


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except MalformedError as error:
        raise DamagedFileError(path, error) from None
    except OSError as error:  # The file may well be sound, so it must not count as damaged.
        raise CheckpointError(f"{path} cannot be read: {error.strerror}.") from error


def _read_index(index: Path, prefix: str) -> dict[Path, list[_Entry]]:
    """The entries by their data file.

    The header's fields are 1, the number of shards, and 2, the byte order. An entry's are 1 dtype, 2 shape, 3 shard,
    4 offset, 5 size, 6 checksum and 7 slices.
    """
    rows = table_entries(index.read_bytes())
    key, value = next(rows, (None, b""))
    if key != b"":
        raise MalformedError("it has no header")
    header, shards = Message(value), defaultdict(list)
    if header.number(2):
        raise CheckpointError(f"{index} was written on a big-endian machine, and cannot be read.")
    for key, value in itertools.islice(rows, MAX_VARIABLES):
        name, message = key.decode(errors="backslashreplace"), Message(value)
        if key.startswith(b"\0") or message.messages(7):
            raise CheckpointError(f"{index} holds variables that are partitioned into slices, which cannot be read.")
        if message.number(1) not in _NOT_NUMBERS:
            shard = Path(f"{prefix}.data-{message.number(3):05d}-of-{header.number(1):05d}")
            shards[shard].append(_parse_entry(index, name, message))
    if next(rows, None):
        raise CheckpointError(f"{index} has more than the {MAX_VARIABLES} variables that a checkpoint may have.")
    return shards


def _parse_entry(index: Path, name: str, message: Message) -> _Entry:
    shape = tuple(axis.number(1) for part in message.messages(2) for axis in part.messages(2))
    entry = _Entry(name, message.number(1), shape, message.number(4), message.number(5), message.number(6))
    if entry.dtype not in _DTYPES:
        raise CheckpointError(f"{name!r} in {index} has TensorFlow's dtype number {entry.dtype}, which cannot be read.")
    # These are NumPy's limits, and they hold for empty arrays too.
    if len(shape) > 32 or math.prod(size or 1 for size in shape) >= 2**58:
        raise MalformedError(f"{name!r} has an impossible shape")
    if math.prod(shape) * np.dtype(_DTYPES[entry.dtype]).itemsize != entry.size:
        raise MalformedError(f"the shape {shape} of {name!r} does not fit its {entry.size} bytes")
    return entry


def _check_extents(entries: list[_Entry], file_size: int) -> None:
    """Before anything is allocated, make sure that the arrays together are no larger than their file."""
    end = 0
    for entry in sorted(entries, key=lambda entry: (entry.offset, entry.size)):
        if entry.offset < end:
            raise MalformedError(f"{entry.name!r} overlaps another variable")
        if (end := entry.offset + entry.size) > file_size:
            raise MalformedError(f"it has {file_size} bytes, but {entry.name!r} reaches to byte {end}")


def _read_array(file: BinaryIO, entry: _Entry) -> NDArray[Any]:
    file.seek(entry.offset)
    octets = np.fromfile(file, np.uint8, entry.size)
    if masked_crc32c(octets) != entry.checksum:
        raise MalformedError(f"{entry.name!r} does not match its checksum")
    array = octets.view(_DTYPES[entry.dtype])
    if entry.dtype == _BFLOAT16:
        array = (array.astype(np.uint32) << 16).view(np.float32)
    return array.reshape(entry.shape)
