"""Reading members of zip files from any number of processes.

A ``ZipFile`` keeps an object for each member, and one file position, which forked workers would move under each other.
"""

import struct
import zipfile
import zlib
from array import array
from pathlib import Path

from seqloom.errors import DataError
from seqloom_datasets.files import reading

_LOCAL_HEADER = struct.Struct("<26xHH")
"""It ends with the sizes of the two fields that lie between it and the data."""


class ZipMembers:
    """Where some members lie in one zip file."""

    def __init__(self, path: str):
        self.path = Path(path).absolute()
        self._offsets, self._sizes, self._checksums, self._deflated = array("q"), array("q"), array("I"), array("b")

    def append(self, member: zipfile.ZipInfo) -> None:
        """Give a member the next number."""
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or member.flag_bits & 1:
            raise DataError(f"{member.filename} in {self.path} is encrypted, or compressed other than by deflate.")
        self._offsets.append(member.header_offset)
        self._sizes.append(member.compress_size)
        self._checksums.append(member.CRC)
        self._deflated.append(member.compress_type == zipfile.ZIP_DEFLATED)

    def read(self, number: int) -> bytes:
        """The content of a member."""
        with reading(self.path), self.path.open("rb") as file:
            file.seek(self._offsets[number])
            file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size))), 1)
            content = file.read(self._sizes[number])
            if self._deflated[number]:
                content = zlib.decompress(content, -zlib.MAX_WBITS)
        if zlib.crc32(content) != self._checksums[number]:
            raise DataError("its audio is damaged, as the checksum does not match.")
        return content
