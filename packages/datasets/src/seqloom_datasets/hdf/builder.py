"""Putting an HDF file together, so that it appears under its name whole or not at all."""

import os
import re
import uuid
import weakref
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from seqloom.errors import DataError
from seqloom_datasets.arrays import Array
from seqloom_datasets.files import ExistingFileError, PathLike

_BUFFER_BYTES = 2**23
_CHUNK_BYTES = 2**16
_UNSTORABLE = re.compile(r"[\0\ud800-\udfff]")


class HdfBuilder:
    """Takes sequences one by one, and writes them in large pieces to a temporary file beside ``path``."""

    def __init__(self, path: PathLike, min_columns: int):
        """``min_columns`` is for ``seqLengths``: RETURNN wants two in a file without the group ``targets``."""
        import h5py

        self.path, self._min_columns = Path(path).absolute(), min_columns
        if not self.path.parent.is_dir():
            raise DataError(f"{path} cannot be written, because the folder {self.path.parent} does not exist.")
        self._temporary = self.path.with_name(f".{self.path.name}.{uuid.uuid4().hex[:8]}.tmp")
        self.file = h5py.File(self._temporary, "w-", locking=False)
        self.discard = weakref.finalize(self, _discard, self.file, self._temporary, os.getpid())
        """Call this to give up. It also runs if the builder is dropped unfinished."""
        self.num_seqs = 0
        self.frames: dict[str, Array] = {}
        """Per key an empty array, with the dtype and the shape of a frame that the first sequence set."""
        self._typed: set[str] = set()
        """The keys whose dtype is settled. An empty sequence settles none, as NumPy makes floats of an empty list."""
        self._pending: dict[str, list[Array]] = {}
        self._tags: list[str] = []
        self._pending_bytes = 0

    def add(self, tag: str, arrays: Mapping[str, Array]) -> None:
        """Append a sequence. One that does not fit the earlier ones is refused, and changes nothing."""
        arrays = self.check(tag, arrays)
        for key, array in arrays.items():
            if key not in self._typed:
                self.frames[key] = array[:0].copy()
            if len(array):
                self._typed.add(key)
            self._pending.setdefault(key, []).append(array)
            self._pending_bytes += array.nbytes + 128
        self._tags.append(tag)
        self.num_seqs += 1
        if self._pending_bytes > _BUFFER_BYTES:
            self._flush()

    def check(self, tag: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
        """Copies of the arrays, as they would be stored."""
        if not self.discard.alive:
            raise DataError(f"{self.path} is closed already.")
        if self.frames and arrays.keys() != self.frames.keys():
            raise self._misfit(tag, f"the keys {sorted(arrays)}", str(sorted(self.frames)))
        self._check_texts(tag, "its tag", [tag])
        converted = {}
        for key, given in arrays.items():
            array = np.array(given, ndmin=1, dtype=object if given.dtype.kind == "U" else None)
            if key in ("", ".") or "/" in key:
                raise DataError(f"{self.path} cannot store the key {key!r}. It must be a name without '/'.")
            if array.dtype.kind in "OS":
                self._check_texts(tag, repr(key), array.flat)
            frame = self.frames.get(key, array)
            if array.shape[1:] != frame.shape[1:]:
                raise self._misfit(tag, f"frames of shape {array.shape[1:]} in {key!r}", str(frame.shape[1:]))
            dtype = frame.dtype if key in self._typed or not len(array) else array.dtype
            converted[key] = array.astype(dtype, copy=False)
            if array.dtype != dtype and dtype.kind != "f" and not np.array_equal(converted[key], array):
                raise self._misfit(tag, f"{array.dtype} values in {key!r}", f"{dtype}, which cannot hold them")
        return converted

    def describe_target(self, key: str, dim: int, labels: Sequence[str]) -> None:
        """Record the dim and the labels of a key other than ``data``."""
        self.file.require_group("targets/size").attrs[key] = [dim, self.frames[key].ndim]
        self.write_labels(f"targets/labels/{key}", labels)

    def write_labels(self, name: str, labels: Sequence[str]) -> None:
        """Store labels as bytes of a fixed length."""
        self.file[name] = np.array([label.encode() for label in labels], "S")

    def finish(self, may_replace: bool) -> None:
        """Complete the file and give it its name."""
        self._flush()
        self.file.close()
        with self._temporary.open("rb+") as file:
            os.fsync(file.fileno())
        is_taken = not may_replace and self.path.exists()
        spare = self._temporary.with_name(self._temporary.stem.removeprefix("."))
        self._temporary.replace(spare if is_taken else self.path)
        self.discard.detach()
        if is_taken:
            raise ExistingFileError(f"{self.path} has appeared since this writer began, so its data is in {spare}.")

    def _flush(self) -> None:
        keys = sorted(self._pending, key=lambda key: (key != "data", key))
        lengths = np.zeros((len(self._tags), max(len(keys), self._min_columns)), np.int32)
        for column, key in enumerate(keys):
            arrays = self._pending[key]
            lengths[:, column] = [len(array) for array in arrays]
            frames = np.concatenate([self.frames[key], *filter(len, arrays)])
            self._append("inputs" if key == "data" else f"targets/data/{key}", frames)
            self._typed.add(key)
            arrays.clear()
        self._append("seqLengths", lengths)
        self._append("seqTags", np.array(self._tags, object))
        self._tags, self._pending_bytes = [], 0

    def _append(self, name: str, frames: Array) -> None:
        import h5py

        if name not in self.file:
            # Chunks of whole frames are the fastest to read back.
            frame = [max(size, 1) for size in frames.shape[1:]]
            height = max(min(len(frames), _CHUNK_BYTES // (frames.itemsize * int(np.prod(frame)))), 1)
            dtype = h5py.string_dtype() if frames.dtype == object else frames.dtype
            shape, limits = (0, *frames.shape[1:]), [None] * frames.ndim
            self.file.create_dataset(name, shape, dtype, maxshape=tuple(limits), chunks=(height, *frame))
        stored = self.file[name]
        if len(frames):
            stored.resize(len(stored) + len(frames), axis=0)
            stored[-len(frames) :] = frames

    def _check_texts(self, tag: str, where: str, texts: Iterable[object]) -> None:
        """h5py would refuse them only when the buffer is written, and so lose the other sequences too."""
        for given in texts:
            text = given.decode(errors="surrogateescape") if isinstance(given, bytes) else given
            if not isinstance(text, str) or _UNSTORABLE.search(text):
                raise DataError(
                    f"Sequence {tag!r} has {given!r:.80} in {where}, "
                    f"but {self.path} can store only numbers, and UTF-8 text without NUL."
                )

    def _misfit(self, tag: str, theirs: str, ours: str) -> DataError:
        return DataError(f"Sequence {tag!r} has {theirs}, but the earlier ones in {self.path} have {ours}.")


def _discard(file: Any, temporary: Path, owner: int) -> None:
    if os.getpid() == owner:
        temporary.unlink(missing_ok=True)
        file.close()
