"""Reading and writing weights by the ending of their file, whichever backend is in use."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import seqloom as sl
from seqloom.errors import BackendNotFoundError, CheckpointError
from seqloom.training import Checkpoint, DamagedFileError, InferenceTrainer, Trainer
from seqloom_engine.plugins import checkpoint_readers
from seqloom_engine.storage.atomic import replacing, require_free
from seqloom_engine.storage.model_files import SUFFIXES, epoch_in_name


def read_weights(path: Path, trainer: type[Trainer] = InferenceTrainer, key: str | None = "model") -> Checkpoint:
    if not path.is_file():
        raise CheckpointError(f"The checkpoint {path} {'is a folder' if path.is_dir() else 'does not exist'}.")
    if reader := checkpoint_readers().get(path.suffix):
        checkpoint = reader(path)
        progress = replace(checkpoint.progress, epoch=checkpoint.progress.epoch or epoch_in_name(path))
        return replace(checkpoint, progress=progress)
    return _format_of(path, trainer).read_checkpoint(path, key)


def verify_files(paths: Iterable[Path], trainer: type[Trainer]) -> None:
    """Raise ``DamagedFileError`` for the first file that is not there and whole."""
    for path in paths:
        if not path.exists():
            raise DamagedFileError(path, "it is missing")
        _format_of(path, trainer).verify(path)


def write_weights(path: Path, checkpoint: Checkpoint, *, force: bool = False) -> None:
    """Write a file, which without ``force`` has to be new."""
    if path.suffix not in SUFFIXES:
        raise CheckpointError(f"The name {path} must end in {' or '.join(SUFFIXES)}, which decides the format.")
    require_free(path, force=force)
    with replacing(path) as temporary:
        _format_of(path, InferenceTrainer).write_checkpoint(temporary, checkpoint)


def _format_of(path: Path, trainer: type[Trainer]) -> type[Trainer]:
    for candidate in (InferenceTrainer, trainer):
        if path.suffix == candidate.suffix:
            return candidate
    try:
        return sl.get_backend("torch").trainer_class() or trainer
    except BackendNotFoundError as error:
        raise CheckpointError(
            f"{path} is not a .safetensors file, so it needs the torch backend, which is not installed. "
            "Install seqloom-backend-torch, or use `seqloom convert` where it is installed."
        ) from error
