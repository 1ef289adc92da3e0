"""TensorFlow's checkpoints. An index is built layer by layer, and each layer may be garbled before it is sealed.

So the checksums are right around most faults, and the code behind them is reached.
"""

import math
from pathlib import Path

from seqloom_netdict.checkpoint.bundle import read_checkpoint
from seqloom_netdict.checkpoint.crc import masked_crc32c
from tests.fuzzing.guard import put

MAGIC = bytes.fromhex("57fb808b247547db")
ITEM_BYTES = {1: 4, 2: 8, 3: 4, 4: 1, 7: 1, 9: 8, 10: 1, 14: 2, 18: 16, 19: 2, 23: 8}
NAMES = [b"a/v", b"a/w", b"a/w/\xff", b"epoch", b"global_step", b"z" * 1000]
NUMBERS = [0, 1, 2, 7, 14, 127, 128, 1024, 1025, *(2**bits + more for bits in (31, 32, 57, 63, 64) for more in (-1, 0))]


def varint(number):
    return bytes([number & 0x7F | 0x80]) + varint(number >> 7) if number > 0x7F else bytes([number])


def message(*fields):
    """A protobuf message of pairs of a field's number and its value, a number or bytes."""
    return b"".join(
        varint(8 * field + 2) + varint(len(value)) + value
        if isinstance(value, bytes)
        else varint(8 * field) + varint(value)
        for field, value in fields
    )


def sealed(block):
    """A block with its compression type, which is none, and its checksum."""
    return block + b"\0" + masked_crc32c(block + b"\0").to_bytes(4, "little")


class _Writer:
    """Writes a sound checkpoint, but for the faults that each step makes with the chance ``rate``."""

    def __init__(self, rng):
        self.rng, self.rate = rng, rng.choice([0.003, 0.01, 0.01, 0.03])

    def errs(self):
        return self.rng.random() < self.rate

    def number(self, right):
        return self.rng.choice([*NUMBERS, right + 1, abs(right - 1)]) if self.errs() else right

    def octets(self, right):
        if not self.errs():
            return right
        start = self.rng.randint(0, len(right))
        end = start + self.rng.choice([0, 1, 1, 4, len(right)])
        repeated = right[start : start + 4] * self.rng.choice([2, 200, 20_000])
        return right[:start] + self.rng.choice([b"", self.rng.randbytes(1), b"\xff" * 11, repeated]) + right[end:]

    def items(self, right):
        if not right or not self.errs():
            return right
        return self.rng.choices(right, k=self.rng.choice([len(right) - 1, len(right) + 1, 40]))

    def message(self, *fields):
        fields = [(field, self.number(value) if isinstance(value, int) else value) for field, value in fields]
        return self.octets(message(*self.items(fields), *[(self.rng.randrange(9), b"")] * self.errs()))

    def variable(self, shards):
        """Its entry. Its values go to the end of a shard."""
        rng = self.rng
        shape = [rng.choice([0, 1, 2, 3]) for _ in range(rng.randrange(4))]
        dtype, shard = rng.choice(list(ITEM_BYTES)), rng.randrange(len(shards))
        values, offset = rng.randbytes(math.prod(shape) * ITEM_BYTES[dtype]), len(shards[shard])
        shards[shard] += values
        axes = self.message(*((2, self.message((1, size))) for size in shape))
        return self.message(
            (1, dtype), (2, axes), (3, shard), (4, offset), (5, len(values)), (6, masked_crc32c(values))
        )

    def block(self, pairs):
        body, previous = b"", b""
        for key, value in self.items(pairs):
            shared = len(previous) if key.startswith(previous) else 0
            body += b"".join(varint(self.number(size)) for size in (shared, len(key) - shared, len(value)))
            body, previous = body + key[shared:] + value, key
        return self.octets(body + bytes(4) + (self.number(1) % 2**32).to_bytes(4, "little"))

    def files(self):
        shards, table = [b""] * self.rng.randint(1, 2), bytearray()

        def append(pairs):
            block, offset = self.block(pairs), len(table)
            table.extend(sealed(block))
            return varint(self.number(offset)) + varint(self.number(len(block)))

        pairs = [(b"", self.message((1, len(shards)), (2, 0)))]
        pairs += [(self.octets(name), self.variable(shards)) for name in sorted(self.rng.sample(NAMES, 3))]
        cut = self.rng.randint(1, len(pairs))
        handles = [(b"m", append(pairs[:cut])), (b"z", append(pairs[cut:]))]
        footer = (append([]) + append(handles)).ljust(40, b"\0") + MAGIC
        data = {f"x.data-{n:05}-of-{len(shards):05}": self.octets(shard) for n, shard in enumerate(shards)}
        return {"x.index": self.octets(bytes(table) + footer), **data}


def make(rng):
    return _Writer(rng).files()


def check(files):
    for name, content in files.items():
        put(name, content)
    arrays = read_checkpoint(Path("x.index")).arrays
    stored = sum(path.stat().st_size for path in Path().glob("x.data-*"))
    assert sum(array.nbytes for array in arrays.values()) <= 2 * stored  # bfloat16 doubles.
