"""Files written by ``torch.save``. They are read without running any code that they may hold."""

import pickle
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from seqloom.errors import CheckpointError
from seqloom.training import Checkpoint, DamagedFileError, Progress

_NUMPY_SCALARS: list[Any] = [
    *((np.float64().__reduce__()[0], f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")),
    np.dtype,
    *(type(np.dtype(name)) for name in ("float32", "float64", "int32", "int64")),
]
"""A rate from a NumPy schedule ends up in RETURNN's files as one of these."""


def save(path: Path, content: Mapping[str, Any], progress: Progress) -> None:
    """Write ``content`` with the entries that say how far the training was. A full disk raises ``OSError``."""
    known = {key: value for key, value in (("epoch", progress.epoch), ("step", progress.step)) if value is not None}
    header = {**known, "effective_learning_rate": progress.learning_rate, "returnn_version": "seqloom"}
    with path.open("wb") as file:
        try:
            torch.save({**content, **header}, file)
        except RuntimeError as error:
            # When a write fails, torch goes on to close the archive, and that failure hides the first.
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None


def load(path: Path) -> Any:
    is_archive = verify_archive(path)
    try:
        with torch.serialization.safe_globals(_NUMPY_SCALARS):
            return torch.load(path, map_location="cpu", weights_only=True)
    except OSError:
        raise
    except Exception as error:
        if isinstance(error, pickle.UnpicklingError) and (is_archive or "GLOBAL" in str(error)):
            raise CheckpointError(
                f"{path} holds Python objects besides tensors and plain values. Loading those could run code, so it is "
                "refused. If you trust the file, load it yourself and save only its tensors."
            ) from error
        raise DamagedFileError(path, "it is not a file of torch.save") from error


def verify_archive(path: Path) -> bool:
    """Check the sums that torch writes but never reads. False if the file is not in the zip format, as old ones are."""
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            return False
        try:
            with zipfile.ZipFile(file) as archive:
                for member in archive.infolist():
                    with archive.open(member) as content:
                        while member.CRC and content.read(2**24):  # It is 0 if the writer turned the sums off.
                            pass
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
            raise DamagedFileError(path, f"it is cut short or corrupted ({error})") from error
    return True


def read_checkpoint(path: Path, key: str | None) -> Checkpoint:
    content = load(path)
    header = content if isinstance(content, Mapping) and key in content else {}
    state = header[key] if header else content
    if not isinstance(state, Mapping) or (not header and not any(map(torch.is_tensor, state.values()))):
        keys = f" Its keys are {list(content)[:10]}." if isinstance(content, Mapping) else ""
        raise CheckpointError(f"{path} holds no weights under the key {key!r}.{keys}")
    arrays = {
        name: to_numpy(value) if torch.is_tensor(value) else value
        for name, value in state.items()
        if torch.is_tensor(value) or name.endswith("_extra_state")
    }
    epoch, step, rate = (header.get(name) for name in ("epoch", "step", "effective_learning_rate"))
    return Checkpoint(arrays, Progress(epoch and int(epoch), step and int(step), rate and float(rate)))


def to_numpy(tensor: torch.Tensor) -> Any:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def from_numpy(array: Any) -> Any:
    """A tensor for an array. Anything else is a module's extra state, and stays as it is."""
    if not isinstance(array, np.ndarray):
        return array
    return torch.from_numpy(array if array.flags.writeable else array.copy())
