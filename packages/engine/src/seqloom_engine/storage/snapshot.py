"""The state of a run between two batches, in the folder ``PREFIX.resume``.

Its files get a new random name each time, and ``state.json`` is written last to point at them. So a kill at any moment
leaves one whole snapshot, on any number of ranks.
"""

import json
import shutil
import uuid
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from seqloom.errors import CheckpointError
from seqloom.training import Checkpoint, DamagedFileError, Progress, Trainer, write_safetensors
from seqloom_engine.position import Position
from seqloom_engine.storage.atomic import replacing, together, write_shared
from seqloom_engine.storage.formats import verify_files
from seqloom_engine.storage.model_files import ModelFiles

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Snapshot:
    """The content of ``state.json``."""

    files: ModelFiles
    base_epoch: int
    """The latest epoch that had a checkpoint, or 0. The snapshot is good only as a continuation of that."""
    settings: dict[str, str]
    """The backend, and what decides the batches. With other settings, the positions would mean something else."""
    positions: list[Position]
    """One for each rank."""
    name: str | None
    """None if the weights and the optimizer are still those of the base epoch."""

    @property
    def epoch(self) -> int:
        return self.positions[0].epoch

    @property
    def weights(self) -> Path:
        return self._file(self.files.suffix) if self.name else self.files.weights(self.base_epoch)

    @property
    def optimizer(self) -> Path:
        return self._file(f".opt{self.files.suffix}") if self.name else self.files.optimizer(self.base_epoch)

    def local_state(self, rank: int) -> Path:
        return self._file(f".rank{rank}.safetensors")

    def _file(self, ending: str) -> Path:
        return snapshot_folder(self.files) / f"{self.name}{ending}"

    def write(self, trainer: Trainer, progress: Progress) -> None:
        """Save the trainer's state, and then replace the earlier snapshot. All ranks call this."""
        group = trainer.group
        try:
            if self.name:
                write_shared(group, self.weights, lambda path: trainer.save_weights(path, progress))
                write_shared(group, self.optimizer, lambda path: trainer.save_optimizer(path, progress))
                local = Checkpoint(trainer.get_local_state(), progress)
                with together(group), replacing(self.local_state(group.rank)) as path:
                    write_safetensors(path, local)
            write_shared(group, _manifest(self.files), lambda path: self._write_manifest(path, group.rank))
        except CheckpointError:
            self._remove_files(own=True, rank=group.rank)
            raise
        self._remove_files(own=False, rank=group.rank)

    def _write_manifest(self, path: Path, rank: int) -> None:
        if rank == 0:
            content = asdict(self) | {"version": FORMAT_VERSION}
            del content["files"]
            path.write_text(json.dumps(content, indent=1), encoding="utf-8")

    def _remove_files(self, *, own: bool, rank: int) -> None:
        for path in snapshot_folder(self.files).glob("*") if rank == 0 else ():
            if path != _manifest(self.files) and (path.name.partition(".")[0] == self.name) == own:
                path.unlink(missing_ok=True)

    @classmethod
    def read(cls, files: ModelFiles) -> "Snapshot | None":
        """The snapshot under that prefix, if there is one."""
        path = _manifest(files)
        if not path.exists():
            return None
        try:
            content: dict[str, Any] = json.loads(path.read_bytes())
            if (version := content.pop("version")) > FORMAT_VERSION:
                raise CheckpointError(f"{path} has format version {version}, which needs a newer seqloom.")
            positions = [Position.from_json(position) for position in content.pop("positions")]
            return cls(files, positions=positions, **content)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise DamagedFileError(path, repr(error)) from error

    def verify(self, trainer: type[Trainer]) -> None:
        """Raise ``DamagedFileError`` unless all of its files are whole."""
        if self.name:
            verify_files([self.weights, self.optimizer, *map(self.local_state, range(len(self.positions)))], trainer)


def new_name() -> str:
    return uuid.uuid4().hex[:12]


def remove_snapshot(files: ModelFiles) -> None:
    _manifest(files).unlink(missing_ok=True)
    shutil.rmtree(snapshot_folder(files), ignore_errors=True)


def snapshot_folder(files: ModelFiles) -> Path:
    return Path(f"{files.prefix}.resume")


def _manifest(files: ModelFiles) -> Path:
    return snapshot_folder(files) / "state.json"
