"""TensorFlow's checkpoints, read without TensorFlow."""

import json
from pathlib import Path

import numpy as np
import pytest

from seqloom.errors import CheckpointError
from seqloom.training import DamagedFileError, Progress, read_safetensors
from seqloom_netdict import read_variables
from seqloom_netdict.checkpoint import bundle
from seqloom_netdict.checkpoint.crc import crc32c, masked_crc32c
from tests.fuzzing.checkpoints import MAGIC, message, sealed, varint

DATA = ".data-00000-of-00001"


def entry(data, shape, *, dtype=1, offset=0, size=None):
    axes = message(*((2, message((1, n))) for n in shape))
    return message((1, dtype), (2, axes), (4, offset), (5, size or len(data)), (6, masked_crc32c(data)))


def rows(*pairs):
    body = b"".join(b"\0" + varint(len(key)) + varint(len(value)) + key + value for key, value in pairs)
    return body + bytes(4) + b"\1\0\0\0"


def write(content, data=b"", *, repeat=1):
    """The checkpoint x, whose index has right checksums around any ``content``."""
    table, handles = sealed(content), b""
    for block in (rows(), rows(*[(b"z", b"\0" + varint(len(content)))] * repeat)):
        table, handles = table + sealed(block), handles + varint(len(table)) + varint(len(block))
    Path("x.index").write_bytes(table + handles.ljust(40, b"\0") + MAGIC)
    Path("x" + DATA).write_bytes(data)


HEADER = (b"", message((1, 1)))
PAIR = np.array([1.5, -2], "<f4").tobytes()


def test_the_checksum_is_that_of_its_definition():
    assert crc32c(b"123456789") == 0xE3069283  # The check value of CRC-32C.
    data, state = np.random.RandomState(0).bytes(140_000), 0xFFFFFFFF
    lengths = {*range(9), *range(2040, 2060), 65_535, 65_536, 65_537, 131_072, 139_999}
    for length, byte in enumerate(data):
        if length in lengths:
            assert crc32c(data[:length]) == state ^ 0xFFFFFFFF, length
        state ^= byte
        for _ in range(8):
            state = state >> 1 ^ (0x82F63B78 if state & 1 else 0)


def test_it_reads_what_tensorflow_read(folder):
    expected = json.loads(Path("frontend.json").read_text())["weights"]
    for name in ("frontend.001", folder / "frontend.001.index"):
        assert {key: array.tolist() for key, array in read_variables(name).items()} == expected


@pytest.mark.parametrize("ending", [".index", DATA])
def test_no_changed_or_missing_byte_changes_a_value(folder, ending):
    path, sound = Path("frontend.001" + ending), read_variables("frontend.001")
    content = path.read_bytes()
    for position in range(0, len(content), 3):
        path.write_bytes(content[:position])
        with pytest.raises(DamagedFileError, match=path.name):
            read_variables("frontend.001")
        path.write_bytes(content[:position] + bytes([content[position] ^ 0x10]) + content[position + 1 :])
        if ending == ".index" and len(content) - 42 <= position < len(content) - 8:  # The footer's padding.
            np.testing.assert_equal(read_variables("frontend.001"), sound)
        else:
            with pytest.raises(DamagedFileError, match=path.name):
                read_variables("frontend.001")


def test_missing_files_are_named(folder):
    Path("blstm.001" + DATA).unlink()
    with pytest.raises(DamagedFileError, match=f"blstm.001{DATA} is missing"):
        read_variables("blstm.001")
    with pytest.raises(CheckpointError, match=r"other\.index does not exist"):
        read_variables("other")


@pytest.mark.parametrize(
    ("pairs", "cause"),
    [
        ([HEADER, (b"w", entry(PAIR, [2**40], size=2**42))], "reaches to byte"),
        ([HEADER, (b"w", entry(PAIR, [3]))], "does not fit"),
        ([HEADER, (b"w", entry(b"", [0, 2**63]))], "impossible shape"),
        ([HEADER, (b"w", entry(PAIR, [1] * 99 + [2]))], "impossible shape"),
        ([HEADER, (b"v", entry(PAIR, [2])), (b"w", entry(PAIR, [2]))], "overlaps"),
        ([HEADER, (b"w", entry(PAIR, [2])), (b"w", entry(b"", [0]))], "repeated"),
        ([HEADER, (b"w", entry(PAIR, [2], dtype=11))], "dtype number 11"),
        ([HEADER, (b"w" * 2000, entry(PAIR, [2]))], "more than 1024 bytes"),
        ([HEADER, (b"w", message((2, b"")) * 5000)], "entry has more than 1024 bytes"),
        ([HEADER, (b"w", b"\x08" + b"\xff" * 20)], "more than 64 bits"),
        ([(b"", message((1, 1), (2, 1)))], "big-endian"),
        ([(b"w", entry(PAIR, [2]))], "no header"),
    ],
)
def test_an_index_with_right_checksums_is_not_trusted(folder, pairs, cause):
    write(rows(*pairs), PAIR)
    with pytest.raises(CheckpointError, match=cause):
        read_variables("x")


def test_the_work_is_bounded(folder, monkeypatch):
    content = rows(HEADER, (b"v", entry(PAIR, [2])), (b"w", entry(PAIR, [1, 2], offset=8)))
    write(content, PAIR * 2)
    np.testing.assert_equal(read_variables("x"), {"v": [1.5, -2], "w": [[1.5, -2]]})
    for limit, value in (("MAX_VARIABLES", 1), ("MAX_INDEX_BYTES", 50)):
        with monkeypatch.context() as patch, pytest.raises(CheckpointError, match="may have"):
            patch.setattr(bundle, limit, value)
            read_variables("x")
    write(content, PAIR * 2, repeat=2)
    with pytest.raises(DamagedFileError, match="blocks overlap"):
        read_variables("x")


@pytest.mark.parametrize("ending", ["", ".index", ".meta", DATA])
def test_convert_takes_any_name_of_a_checkpoint(seqloom, ending):
    seqloom(f"convert frontend.001{ending} -o out.safetensors")
    converted, expected = read_safetensors(Path("out.safetensors")), json.loads(Path("frontend.json").read_text())
    weights = expected["weights"]
    assert converted.progress == Progress(weights.pop("epoch"), weights.pop("global_step"))
    assert {key: array.tolist() for key, array in converted.arrays.items()} == weights


def test_convert_takes_the_epoch_from_the_name(seqloom):
    seqloom("convert net.001 -o out.safetensors")
    assert read_safetensors(Path("out.safetensors")).progress == Progress(epoch=1, step=3)
