"""CRC-32C, which the standard library lacks, computed on many words at a time.

The checksum is linear. Each 32-bit word adds its value as it would be after the zero bytes that follow it, and moving a
value past 2**k zero bytes takes four table look-ups.
"""

import functools

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint32]

_WORD = np.dtype("<u4")
_POLYNOMIAL = 0x82F63B78
_ONES = 0xFFFFFFFF
_MOST_ROW_BITS = 16
"""Rows of 64 KiB stay in the processor's cache."""
_FEW_BYTES = 2048
"""Below this, a loop in Python is quicker than the calls of NumPy."""


def crc32c(data: bytes | NDArray[np.uint8]) -> int:
    octets = np.frombuffer(data, np.uint8)
    if len(octets) < _FEW_BYTES:
        table, crc = _byte_table(), _ONES
        for byte in octets.tobytes():
            crc = table[crc & 0xFF ^ byte] ^ crc >> 8
        return crc ^ _ONES
    row_bits = min(len(octets).bit_length(), _MOST_ROW_BITS)
    row_size, rest = 1 << row_bits, len(octets) % (1 << row_bits)
    # Zeros in front change nothing, so they fill up the first row.
    state = np.concatenate([np.zeros(row_size - rest, np.uint8), octets[:rest]]).view(_WORD)
    for row in octets[rest:].reshape(-1, row_size):
        state = _past_zeros(state, row_bits) ^ row.view(_WORD)
    for bits in range(row_bits - 1, 1, -1):
        state = _past_zeros(state[: len(state) // 2], bits) ^ state[len(state) // 2 :]
    initial = np.array([_ONES], _WORD)
    for bit in range(len(octets).bit_length()):
        if len(octets) >> bit & 1:
            initial = _past_zeros(initial, bit)
    return int(_past_zeros(state, 2)[0] ^ initial[0]) ^ _ONES


def masked_crc32c(data: bytes | NDArray[np.uint8]) -> int:
    """The checksum in the scrambled form that TensorFlow stores."""
    crc = crc32c(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & _ONES


def _past_zeros(values: Words, bits: int) -> Words:
    """What each state of the checksum becomes after ``2**bits`` zero bytes."""
    tables, octets = _tables(bits), values.astype(_WORD, copy=False).view(np.uint8)
    result: Words = tables[0].take(octets[::4])
    for position in (1, 2, 3):
        result ^= tables[position].take(octets[position::4])
    return result


@functools.cache
def _byte_table() -> tuple[int, ...]:
    return tuple(_tables(0)[0].tolist())


@functools.cache
def _tables(bits: int) -> Words:
    """:func:`_past_zeros` of each value of each of a word's four bytes."""
    if bits:
        return _past_zeros(_tables(bits - 1).ravel(), bits - 1).reshape(4, 256)
    values = np.arange(256, dtype=np.uint32) << np.array([[0], [8], [16], [24]], np.uint32)
    for _ in range(8):
        values = (values >> 1) ^ (values & 1) * np.uint32(_POLYNOMIAL)
    return values
