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


class DamagedFileError(CheckpointError):
    """A file is cut short or corrupted, as opposed to sound but unsuitable."""

    def __init__(self, path: Path, reason: object):
        super().__init__(f"{path} is damaged: {reason}")


@dataclass(frozen=True)
class Progress:
    """How far the training had come when a file was written. Files from other tools do not say."""

    epoch: int | None = None
    step: int | None = None
    """The number of batches so far."""
    learning_rate: float | None = None


@dataclass(frozen=True)
class Checkpoint:
    """The content of a file. NumPy has no bfloat16, so such arrays come as float32, which loses nothing."""

    arrays: Mapping[str, NDArray[Any]]
    progress: Progress = field(default_factory=Progress)


def write_safetensors(path: Path, checkpoint: Checkpoint) -> None:
    """Write ``checkpoint`` with a checksum. A full disk raises ``OSError``."""
    import safetensors.numpy

    arrays = {name: np.asarray(array, order="C") for name, array in checkpoint.arrays.items()}
    header = {"version": FORMAT_VERSION, "crc32": _checksum(arrays), **asdict(checkpoint.progress)}
    path.write_bytes(safetensors.numpy.save(arrays, metadata={"seqloom": json.dumps(header)}))


def read_safetensors(path: Path) -> Checkpoint:
    """Read a file of ours or of any other tool."""
    import safetensors

    try:
        file = SafetensorsFile(path)
        header = json.loads(file.metadata.get("seqloom", "{}"))
        arrays = {name: file.read(name) for name in file.names}
    except (safetensors.SafetensorError, json.JSONDecodeError) as error:
        raise DamagedFileError(path, error) from error
    if header.get("version", FORMAT_VERSION) > FORMAT_VERSION:
        raise CheckpointError(f"{path} has format version {header['version']}, which needs a newer seqloom.")
    if "crc32" in header and header["crc32"] != _checksum(arrays):
        raise DamagedFileError(path, "its arrays do not match their checksum")
    return Checkpoint(arrays, Progress(header.get("epoch"), header.get("step"), header.get("learning_rate")))


def _checksum(arrays: Mapping[str, NDArray[Any]]) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].reshape(-1).view("uint8").data, zlib.crc32(name.encode(), checksum))
    return checksum
