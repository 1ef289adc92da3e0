"""The encodings of a checkpoint's index: a LevelDB table, whose values are protobuf messages."""

from collections.abc import Iterator

from seqloom_netdict.checkpoint.crc import masked_crc32c

MAX_KEY_BYTES = 1024
"""Keys share their beginnings, so without a limit a small file could spell out huge ones."""
MAX_VALUE_BYTES = 1024
"""A variable needs under 500. Each two bytes of a value may become an object."""
_FOOTER_BYTES = 48
_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")


class MalformedError(Exception):
    """Bytes that do not follow the format."""


class _Cursor:
    def __init__(self, data: bytes):
        self._data, self.position = data, 0

    def __bool__(self) -> bool:
        return self.position < len(self._data)

    def take(self, size: int) -> bytes:
        if size > len(self._data) - self.position:
            raise MalformedError("an entry is cut short")
        self.position += size
        return self._data[self.position - size : self.position]

    def varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            (byte,) = self.take(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise MalformedError("a number has more than 64 bits")

    def handle(self) -> tuple[int, int]:
        """The offset and the size of a block."""
        return self.varint(), self.varint()


def table_entries(table: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The keys, which ascend, and their values. Each block is checked against its checksum, and is read once."""
    if len(table) < _FOOTER_BYTES or not table.endswith(_MAGIC):
        raise MalformedError("it is cut short, or is not the index of a TensorFlow checkpoint")
    footer = _Cursor(table[-_FOOTER_BYTES:])
    _checked_block(table, *footer.handle())  # TensorFlow leaves this one empty.
    end, previous = 0, None
    for _, handle in _block_entries(_checked_block(table, *footer.handle())):
        offset, size = _Cursor(handle).handle()
        if offset < end:
            raise MalformedError("its blocks overlap")
        end = offset + size + 1
        for key, value in _block_entries(_checked_block(table, offset, size)):
            if previous is not None and key <= previous:
                raise MalformedError("its names are out of order, or repeated")
            previous = key
            yield key, value


def _checked_block(table: bytes, offset: int, size: int) -> bytes:
    cursor = _Cursor(table)
    cursor.position = offset
    block = cursor.take(size + 1)
    if masked_crc32c(block) != int.from_bytes(cursor.take(4), "little"):
        raise MalformedError(f"the block at byte {offset} does not match its checksum")
    if block[-1]:
        raise MalformedError("it is compressed, which TensorFlow does not do")
    return block[:-1]


def _block_entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    end = len(block) - 4 - 4 * int.from_bytes(block[-4:], "little")  # Offsets for a binary search follow the entries.
    if end < 0:
        raise MalformedError("a block is cut short")
    cursor, key = _Cursor(block[:end]), b""
    while cursor:
        shared, unshared, size = cursor.varint(), cursor.varint(), cursor.varint()
        if shared > len(key) or shared + unshared > MAX_KEY_BYTES:
            raise MalformedError(f"a name is broken, or has more than {MAX_KEY_BYTES} bytes")
        if size > MAX_VALUE_BYTES:
            raise MalformedError(f"an entry has more than {MAX_VALUE_BYTES} bytes")
        key = key[:shared] + cursor.take(unshared)
        yield key, cursor.take(size)


class Message:
    """A protobuf message. A field that is left out is 0, or empty."""

    def __init__(self, data: bytes):
        self._numbers: dict[int, int] = {}
        self._parts: dict[int, list[bytes]] = {}
        cursor = _Cursor(data)
        while cursor:
            field, wire_type = divmod(cursor.varint(), 8)
            if wire_type == 0:
                self._numbers[field] = cursor.varint()
            elif wire_type in (1, 5):
                self._numbers[field] = int.from_bytes(cursor.take(8 if wire_type == 1 else 4), "little")
            elif wire_type == 2:
                self._parts.setdefault(field, []).append(cursor.take(cursor.varint()))
            else:
                raise MalformedError("an entry is not a protobuf message")

    def number(self, field: int) -> int:
        return self._numbers.get(field, 0)

    def messages(self, field: int) -> list["Message"]:
        return [Message(part) for part in self._parts.get(field, ())]
