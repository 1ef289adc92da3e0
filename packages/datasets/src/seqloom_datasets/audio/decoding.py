"""From an audio file to its samples."""

import io
import math
import os
import struct
from pathlib import Path
from typing import IO

from seqloom.errors import DataError
from seqloom.libraries import require
from seqloom_datasets.arrays import Array
from seqloom_datasets.files import PathLike, reading

WHOLE_FILE = 0.0, math.inf

_RIFF_CHUNK = struct.Struct("<4sI")
_UNKNOWN_SIZES_FROM = 0x7FFF0000
"""Programs that write a WAV file to a pipe cannot go back to fill in its size, and state a huge one."""
_MISCOUNTED_BYTES = 128
"""Some programs count the header of a WAV file as samples."""

_OGG_PAGE = struct.Struct("<5xB20xB")
"""The flags of a page and the number of its segments, whose sizes follow as one byte each."""
_LONGEST_OGG_PAGE = _OGG_PAGE.size + 255 + 255 * 255
_ENDS_THE_STREAM = 4


def read_audio(source: IO[bytes] | PathLike, span: tuple[float, float] = WHOLE_FILE) -> tuple[Array, int]:
    """The samples between the two seconds in ``span``, and their rate. The format is any that libsndfile reads."""
    soundfile = require("Reading audio", "soundfile")
    if isinstance(source, str | os.PathLike):
        with reading(source), Path(source).open("rb") as raw:
            _refuse_truncated(raw)
    else:
        _refuse_truncated(source)
    try:
        with soundfile.SoundFile(source) as file:
            rate, total = file.samplerate, file.frames
            first, end = (round(min(seconds * rate, total)) for seconds in span)
            if first and first == total:
                raise DataError(f"the offset is {span[0]} s, but the audio ends at {total / rate} s.")
            if first:
                file.seek(first)
            return file.read(end - first), rate
    except soundfile.LibsndfileError as error:
        reason = error.error_string or "The file may be truncated or damaged."
        raise DataError(f"the audio cannot be decoded: {reason}") from None


def _refuse_truncated(file: IO[bytes]) -> None:
    """libsndfile takes what is left of a WAV or Ogg file for a shorter recording, which would not match its text."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    magic = file.read(12)
    is_wav, is_ogg = magic[:4] + magic[8:] == b"RIFFWAVE", magic[:4] == b"OggS"
    if (is_wav and _lacks_samples(file, size)) or (is_ogg and _ends_within_a_page(file, size)):
        raise DataError(f"the audio is truncated: its {size:,} bytes are fewer than it announces. Copy it again.")
    file.seek(0)


def _lacks_samples(file: IO[bytes], size: int) -> bool:
    """For a WAV file that is at its first chunk."""
    while len(header := file.read(_RIFF_CHUNK.size)) == _RIFF_CHUNK.size:
        name, announced = _RIFF_CHUNK.unpack(header)
        if name == b"data":
            return bool(size - file.tell() + _MISCOUNTED_BYTES < announced < _UNKNOWN_SIZES_FROM)
        file.seek(announced + announced % 2, io.SEEK_CUR)
    return False


def _ends_within_a_page(file: IO[bytes], size: int) -> bool:
    """For an Ogg file. The mark of a page may also occur in the data, and tags may follow the stream's end."""
    file.seek(max(size - 2 * _LONGEST_OGG_PAGE, 0))
    tail = file.read()
    start = len(tail) - _OGG_PAGE.size + len(b"OggS")
    while (start := tail.rfind(b"OggS", 0, max(start, 0))) >= 0:
        flags, count = _OGG_PAGE.unpack_from(tail, start)
        sizes = start + _OGG_PAGE.size
        end = sizes + count + sum(tail[sizes : sizes + count])
        if end == len(tail) or (end < len(tail) and flags & _ENDS_THE_STREAM):
            return False
    return True
