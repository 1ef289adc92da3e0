"""Reading a range of frames from an HDF5 array.

A call into the HDF5 library costs tens of microseconds, far more than copying a short sequence. So the library is only
asked where the bytes lie, and uncompressed arrays are then read from a memory map of the file.
"""

import contextlib
import functools
import math
import mmap
from array import array
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from seqloom.errors import DataError, SeqloomError
from seqloom_datasets.arrays import Array
from seqloom_datasets.files import reading

Reader = Callable[[int, int], Array]
"""Gives a new array with the frames from a start to before an end."""


@contextlib.contextmanager
def reading_hdf(path: str) -> Iterator[None]:
    """Turn the failures of h5py into errors that name the file. It raises other types too, besides ``OSError``."""
    try:
        with reading(path):
            yield
    except SeqloomError:
        raise
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        raise DataError(f"{path} cannot be read, and may be damaged: {error}") from error


class Stream:
    """Any array, read through the library."""

    def __init__(self, stored: Any):
        self.path: str = stored.file.filename
        self.name: str = stored.name
        self.shape: tuple[int, ...] = stored.shape
        self.dtype: np.dtype[Any] = stored.dtype

    def open(self, memory: mmap.mmap, get_file: Callable[[], Any]) -> Reader:
        """A reader that uses the mapped file or the ``h5py.File``."""
        get_stored = functools.cache(lambda: get_file()[self.name])

        def read(start: int, end: int) -> Array:
            with reading_hdf(self.path):
                if self.dtype.kind in "OS":
                    return np.asarray(get_stored().asstr("utf-8")[start:end], str)
                return np.asarray(get_stored()[start:end], self.dtype.newbyteorder("="))

        return read


class ContiguousStream(Stream):
    """An array that lies in the file in one piece."""

    def __init__(self, stored: Any):
        super().__init__(stored)
        self.offset: int = stored.id.get_offset()

    def open(self, memory: mmap.mmap, get_file: Callable[[], Any]) -> Reader:
        frames = np.ndarray(self.shape, self.dtype, memory, self.offset)
        return lambda start, end: frames[start:end].copy()


class ChunkedStream(Stream):
    """An array that is cut into tiles along its first two axes. ``addresses`` has the place of each in the file."""

    def __init__(self, stored: Any):
        super().__init__(stored)
        self.tile: tuple[int, ...] = stored.chunks
        grid = [-(-size // tile) for size, tile in zip((*self.shape, 1)[:2], (*self.tile, 1)[:2], strict=True)]
        found = array("q")
        stored.id.chunk_iter(lambda chunk: found.extend((chunk.byte_offset, *(*chunk.chunk_offset, 0)[:2])))
        addresses, frames, columns = np.frombuffer(found, np.int64).reshape(-1, 3).T
        self.addresses = np.full(grid, -1)
        self.addresses[frames // self.tile[0], columns // (*self.tile, 1)[1]] = addresses

    def open(self, memory: mmap.mmap, get_file: Callable[[], Any]) -> Reader:
        whole_frames = self.tile[1:] == self.shape[1:]
        return self._open_whole_frames(memory) if whole_frames else self._open_split_frames(memory)

    def _open_whole_frames(self, memory: mmap.mmap) -> Reader:
        addresses, height, dtype, frame = self.addresses[:, 0], self.tile[0], self.dtype, self.shape[1:]
        frame_bytes, view = dtype.itemsize * math.prod(frame), memoryview(memory)

        def read(start: int, end: int) -> Array:
            data, remaining = bytearray(), end - start
            tile, row = divmod(start, height)
            while remaining:
                count = min(remaining, height - row)
                address = addresses.item(tile) + row * frame_bytes
                data += view[address : address + count * frame_bytes]
                tile, row, remaining = tile + 1, 0, remaining - count
            return np.ndarray((end - start, *frame), dtype, data)

        return read

    def _open_split_frames(self, memory: mmap.mmap) -> Reader:
        row_bytes = self.dtype.itemsize * math.prod(self.tile[1:])
        # Element i is the row of a tile that starts at byte i, so one indexing gathers from all tiles.
        row_at = np.ndarray(len(memory) - row_bytes + 1, f"V{row_bytes}", memory, strides=(1,))
        padded_frame = (self.addresses.shape[1] * self.tile[1], *self.shape[2:])

        def read(start: int, end: int) -> Array:
            tiles, rows = np.divmod(np.arange(start, end), self.tile[0])
            frames = row_at[self.addresses[tiles] + (rows * row_bytes)[:, None]].view(self.dtype)
            return np.ascontiguousarray(frames.reshape(end - start, *padded_frame)[:, : self.shape[1]])

        return read


def stream_of(stored: Any, file: Any) -> Stream:
    """The fastest way to read an ``h5py.Dataset`` of this file."""
    import h5py

    dtype = stored.dtype
    is_plain = dtype.kind in "iuf" and dtype.isnative and stored.id.get_type() == h5py.h5t.py_create(dtype)
    if is_plain and stored.size and stored.file.filename == file.filename and not file.userblock_size:
        # What does not lie within the file is left to the library: a tile that was never written, or damage.
        size = file.id.get_filesize()
        if stored.chunks is None and 0 <= (stored.id.get_offset() or -1) <= size - stored.nbytes:
            return ContiguousStream(stored)
        unfiltered = stored.id.get_create_plist().get_nfilters() == 0
        if stored.chunks and unfiltered and stored.chunks[2:] == stored.shape[2:] and hasattr(stored.id, "chunk_iter"):
            stream = ChunkedStream(stored)
            if 0 <= stream.addresses.min() <= stream.addresses.max() <= size - dtype.itemsize * math.prod(stream.tile):
                return stream
    return Stream(stored)
