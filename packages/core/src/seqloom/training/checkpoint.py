"""Named arrays in a ``.safetensors`` file, the format that every backend reads."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqloom.errors import CheckpointError
from seqloom.safetensors_file import SafetensorsFile

FORMAT_VERSION = 1
_HEADER_TYPES: dict[str, Any] = {"version": int, "epoch": int, "step": int, "learning_rate": int | float}


class DamagedFileError(CheckpointError):
    """A file is cut short or corrupted, as opposed to sound but unsuitable."""

    def __init__(self, path: Path, reason: object):
        super().__init__(f"{path} is damaged: {reason}")


@dataclass(frozen=True)
class Progress:
    """How far the training had come when a file was written. Files from other tools do not say."""

    epoch: int | None = None
    """The epoch, from 1 on."""
    step: int | None = None
    """The number of batches so far."""
    learning_rate: float | None = None
    """The rate that was in force."""


@dataclass(frozen=True)
class Checkpoint:
    """The content of a file. NumPy has no bfloat16, so such arrays come as float32, which loses nothing."""

    arrays: Mapping[str, NDArray[Any]]
    """The weights, or the optimizer's state, by name."""
    progress: Progress = field(default_factory=Progress)
    """When it was written."""


def write_safetensors(path: str | Path, checkpoint: Checkpoint) -> None:
    """Write ``checkpoint`` with a checksum. A full disk raises ``OSError``."""
    import safetensors.numpy

    arrays = {name: np.asarray(array, order="C") for name, array in checkpoint.arrays.items()}
    header = {"version": FORMAT_VERSION, "crc32": _checksum(arrays), **asdict(checkpoint.progress)}
    Path(path).write_bytes(safetensors.numpy.save(arrays, metadata={"seqloom": json.dumps(header)}))


def read_safetensors(path: str | Path) -> Checkpoint:
    """Read a file of ours or of any other tool. One that is not whole raises :class:`DamagedFileError`."""
    import safetensors

    path = Path(path)
    try:
        file = SafetensorsFile(path)
        header = _read_header(path, file.metadata.get("seqloom", "{}"))
        arrays = {name: file.read(name) for name in file.names}
    except safetensors.SafetensorError as error:
        raise DamagedFileError(path, error) from error
    if "crc32" in header and header["crc32"] != _checksum(arrays):
        raise DamagedFileError(path, "its arrays do not match their checksum")
    return Checkpoint(arrays, Progress(header.get("epoch"), header.get("step"), header.get("learning_rate")))


def _read_header(path: Path, text: str) -> dict[str, Any]:
    try:
        header = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DamagedFileError(path, f"its seqloom metadata is no JSON ({error})") from error
    if not isinstance(header, dict):
        raise DamagedFileError(path, "its seqloom metadata is no JSON object")
    if isinstance(version := header.get("version"), int) and version > FORMAT_VERSION:
        raise CheckpointError(f"{path} has format version {version}, which needs a newer seqloom.")
    for key, types in _HEADER_TYPES.items():
        if not isinstance(header.get(key), types | None):
            raise DamagedFileError(path, f"its seqloom metadata has a {type(header[key]).__name__} as {key!r}")
    return header


def _checksum(arrays: Mapping[str, NDArray[Any]]) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].reshape(-1).view("uint8").data, zlib.crc32(name.encode(), checksum))
    return checksum
