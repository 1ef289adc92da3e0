"""Random access to the lines of large text files."""

import codecs
import contextlib
import io
import itertools
import mmap
import os
import shutil
import tempfile
from collections.abc import Iterator
from typing import IO
from xml.etree import ElementTree

import numpy as np

from seqloom.errors import DataError
from seqloom_datasets.arrays import Array
from seqloom_datasets.files import is_gzipped, open_binary, suffix_of

_BLOCK_BYTES = 2**18


class LineFile:
    """The lines of a UTF-8 file, stripped. The text stays on disk, and the index takes 12 bytes a line.

    A ``.gz`` file is unpacked into a temporary one first. Of a Bliss XML corpus, the lines are its transcriptions.
    """

    def __init__(self, path: str, skip_empty: bool = True):
        self.path = path
        with _as_plain_file(path) as file:
            size = os.fstat(file.fileno()).st_size
            self._text = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else b""
            blocks = list(self._scan(file, skip_empty))
        self.sizes: Array = np.concatenate([np.zeros(0, np.int32), *(sizes for _, sizes in blocks)])
        """The bytes in each line, without its end."""
        self._starts = np.concatenate([*(starts for starts, _ in blocks), [size]])
        if len(self) == 1 and "\r" in self[0]:
            raise DataError(f"{path} ends its lines with CR alone, which ends no line here. Save it with LF or CRLF.")

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: int) -> str:
        # The empty lines that were skipped lie in this range too, and are stripped off.
        return self._text[self._starts.item(index) : self._starts.item(index + 1)].decode().strip()

    def line_number(self, index: int) -> int:
        """Where a line is in the file, counted from 1."""
        return self._line_at(self._starts.item(index))

    def _line_at(self, offset: int) -> int:
        starts = range(0, offset, _BLOCK_BYTES)
        return 1 + sum(self._text[start : min(start + _BLOCK_BYTES, offset)].count(b"\n") for start in starts)

    def _scan(self, file: IO[bytes], skip_empty: bool) -> Iterator[tuple[Array, Array]]:
        """The starts and the sizes of the lines, block by block."""
        offset = file.seek(len(codecs.BOM_UTF8) if self._text[:3] == codecs.BOM_UTF8 else 0)
        while block := file.read(_BLOCK_BYTES) + file.readline():
            try:
                block.decode()
            except UnicodeDecodeError as error:
                line = self._line_at(offset + error.start)
                raise DataError(f"{self.path}, line {line}: this is not UTF-8. Save the file as UTF-8.") from None
            lines = io.BytesIO(block).readlines()  # A stray CR must not end a line, or parallel corpora would shift.
            whole = np.fromiter(map(len, lines), np.int64, len(lines))
            sizes = np.fromiter(map(len, map(bytes.rstrip, lines, itertools.repeat(b"\r\n"))), np.int32, len(lines))
            kept = ~np.fromiter(map(bytes.isspace, lines), bool, len(lines)) if skip_empty else slice(None)
            yield (offset + np.cumsum(whole) - whole)[kept], sizes[kept]
            offset += len(block)


@contextlib.contextmanager
def _as_plain_file(path: str) -> Iterator[IO[bytes]]:
    """The lines in a file that can be mapped into memory."""
    is_bliss = suffix_of(path) == ".xml"
    with open_binary(path) as source:
        if not (is_bliss or is_gzipped(path)):
            yield source
            return
        with tempfile.TemporaryFile() as plain:
            if is_bliss:
                plain.writelines(f"{text}\n".encode() for text in _transcriptions(source, path))
            else:
                shutil.copyfileobj(source, plain)
            plain.flush()
            yield plain


def _transcriptions(source: IO[bytes], path: str) -> Iterator[str]:
    try:
        for _, element in ElementTree.iterparse(source):
            if element.tag == "segment":
                yield " ".join(element.findtext("orth", "").split())
            if element.tag in ("segment", "recording"):
                element.clear()
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # The last two are for its encoding.
        hint = " The usual causes are a bare & or <, and text that is not UTF-8." * ("invalid token" in str(error))
        raise DataError(f"{path} is not well-formed XML: {error}.{hint}") from None
