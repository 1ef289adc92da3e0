"""The index of one HDF file."""

import functools
import mmap
import os
import weakref
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np

from seqloom.errors import DataError
from seqloom_datasets.arrays import Array, dtype_name
from seqloom_datasets.base.keys import KeyInfo
from seqloom_datasets.file_cache import file_version
from seqloom_datasets.files import reading
from seqloom_datasets.hdf.streams import Reader, reading_hdf, stream_of
from seqloom_datasets.strings import PackedStrings

MAX_OPEN_FILES = 256
_TAGS_PER_READ = 2**16
_KINDS = {"text": "OS", "numbers": "iuf", "frames": "biufcOS"}

_open_files: "deque[weakref.ref[HdfFile]]" = deque()


class HdfFile:
    """Knows where each sequence lies, and reads it. The file is opened again if it had to make way for others."""

    def __init__(self, path: str, tags: PackedStrings):
        """Index the file, and append its tags to ``tags``."""
        import h5py

        self.path, self._absolute = path, Path(path).absolute()
        self._readers: dict[str, Reader] = {}
        with reading_hdf(path), h5py.File(path, "r", locking=False) as file:
            self._version = file_version(self._absolute.stat())
            stored_tags, stored = _array(file, "seqTags", "text", ranks=(1,)), _arrays_by_key(file)
            self.num_seqs = len(stored_tags)
            if self.num_seqs and not stored:
                raise DataError(f"{path} is not in RETURNN's HDF format: it has neither 'inputs' nor 'targets/data'.")
            self.streams = {key: stream_of(array, file) for key, array in stored.items()}
            self.infos = {key: _describe(file, key, array) for key, array in stored.items()}
            self.bounds = self._read_bounds(file)
            _read_tags(stored_tags, tags)
        self._open()

    def read(self, key: str, index: int) -> Array:
        """One array of one sequence."""
        bounds = self.bounds[key]
        return (self._readers or self._open())[key](bounds.item(index), bounds.item(index + 1))

    def close(self) -> None:
        """Give back the file descriptor and the mapping."""
        self._readers = {}

    def _open(self) -> dict[str, Reader]:
        import h5py

        with reading(self.path), self._absolute.open("rb") as file:
            if file_version(os.fstat(file.fileno())) != self._version:
                raise DataError(f"{self.path} has changed since it was opened.")
            memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        get_file = functools.cache(functools.partial(h5py.File, self._absolute, "r", locking=False))
        _open_files.append(weakref.ref(self))
        if len(_open_files) > MAX_OPEN_FILES and (oldest := _open_files.popleft()()):
            oldest.close()
        self._readers = {key: stream.open(memory, get_file) for key, stream in self.streams.items()}
        return self._readers

    def _read_bounds(self, file: Any) -> dict[str, Array]:
        """Per key, the first frame of each sequence and the end of the last."""
        lengths = _array(file, "seqLengths", "numbers", ranks=(1, 2))[...]
        lengths = lengths[:, None] if lengths.ndim == 1 else lengths
        are_counts = (lengths >= 0).all() and (lengths.dtype.kind != "f" or not (lengths % 1).any())
        if len(lengths) != self.num_seqs or lengths.shape[1] < len(self.streams) or not are_counts:
            raise DataError(
                f"{self.path} is damaged: seqLengths, of shape {lengths.shape}, does not give the lengths of "
                f"{self.num_seqs} sequences with the keys {list(self.streams)}."
            )
        bounds = {}
        for (key, stream), column in zip(self.streams.items(), lengths.T, strict=False):
            bounds[key] = np.zeros(self.num_seqs + 1, np.int64)
            np.cumsum(column, out=bounds[key][1:])
            if bounds[key][-1] > stream.shape[0]:
                tag = _text(file["seqTags"][np.argmax(bounds[key] > stream.shape[0]) - 1])
                raise DataError(
                    f"{self.path} is truncated at sequence {tag!r}: {key!r} has {stream.shape[0]} frames, "
                    f"but the lengths add up to {bounds[key][-1]}."
                )
        return bounds


def _array(file: Any, name: str, content: str = "frames", ranks: tuple[int, ...] | None = None) -> Any:
    """The ``h5py.Dataset`` of this name, if it holds such ``content`` and has one of the ranks."""
    stored = file.get(name)
    rank = getattr(stored, "ndim", 0)  # A group has none.
    if not rank or rank not in (ranks or [rank]) or (stored.size and stored.dtype.kind not in _KINDS[content]):
        found = f"has none, only {list(file)}" if stored is None else f"has {stored!r}"
        raise DataError(f"{file.filename} is not in RETURNN's HDF format: it needs {content} as {name!r}, but {found}.")
    return stored


def _arrays_by_key(file: Any) -> dict[str, Any]:
    """In the order of the columns of ``seqLengths``."""
    names = {"data": "inputs"} if "inputs" in file else {}
    names |= {key: f"targets/data/{key}" for key in sorted(file.get("targets/data", ()))}
    return {key: _array(file, name) for key, name in names.items()}


def _describe(file: Any, key: str, stored: Any) -> KeyInfo:
    if stored.name == "/inputs":
        name = "labels"
        dim = stored.shape[1] if stored.ndim > 1 else file.attrs.get("inputPattSize", 1)
    else:
        name = f"targets/labels/{key}"
        sizes = file["targets/size"].attrs if "targets/size" in file else {}
        dim = sizes.get(key, stored.shape[-1] if stored.ndim > 1 else 1)
    labels = [_text(label) for label in _array(file, name, "text", ranks=(1,))[...]] if name in file else None
    return KeyInfo(
        dtype_name(stored.dtype),
        int(np.ravel(dim)[0]),
        stored.shape[1:],
        sparse=stored.dtype.kind in "iu" and stored.ndim == 1,
        labels=labels,
    )


def _read_tags(stored: Any, tags: PackedStrings) -> None:
    for start in range(0, len(stored), _TAGS_PER_READ):
        block = stored[start : start + _TAGS_PER_READ].tolist()
        text = b"".join(block)
        if b"\0" in text or not text.isascii():
            block = [_text(tag).encode() for tag in block]
        tags.extend_encoded(block)


def _text(stored: bytes) -> str:
    return stored.partition(b"\0")[0].decode()
