"""Writing files so that a kill, a power cut or a full disk leaves either the old file or the whole new one."""

import itertools
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from seqloom.errors import CheckpointError

if TYPE_CHECKING:
    from seqloom.training import ProcessGroup


class WriteError(CheckpointError):
    """A file could not be written. No earlier file was harmed."""


def require_writable(path: Path, *, may_be_folder: bool = False) -> None:
    """Make the folder of an output and try it, so as to fail before the work and not after it."""
    try:
        if path.exists() and not path.is_file() and not (may_be_folder and path.is_dir()):
            raise WriteError(f"Cannot write {path}: it is a {'folder' if path.is_dir() else 'device or a pipe'}.")
        if blocker := next(filter(Path.is_file, path.parents), None):
            raise WriteError(f"Cannot write {path}: {blocker} is a file, and not a folder.")
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {error.strerror}.") from None


def require_free(path: Path, *, force: bool, may_be_folder: bool = False) -> None:
    """The same for an output that takes the place of an earlier one only on request."""
    require_writable(path, may_be_folder=may_be_folder)
    if path.exists() and not force:
        action = "rename that folder and take its place" if path.is_dir() else "replace it"
        raise WriteError(f"{path} exists already. Choose another name, or pass --force to {action}.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary path to write to, which is then synced and takes the place of ``path``."""
    temporary = path.with_name(path.name + ".tmp_write")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        _sync(temporary)
        temporary.replace(path)
        with suppress(OSError):  # Not every file system can sync a folder.
            _sync(path.parent)
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {error.strerror or error}. The earlier files are intact.") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def together(group: "ProcessGroup") -> Iterator[None]:
    """Wait for all ranks at the end of the block. If one could not write, all raise."""
    failure = None
    try:
        yield
    except WriteError as error:
        failure = error
    for failure_of_rank in group.gather(failure):
        if failure_of_rank is not None:
            raise failure_of_rank


def write_shared(group: "ProcessGroup", path: Path, write: Callable[[Path], None]) -> None:
    """Write one file for the whole group. Every rank calls ``write``, which only writes on rank 0."""
    with together(group):
        if group.rank == 0:
            with replacing(path) as temporary:
                write(temporary)
        else:
            write(path)


def set_aside(path: Path) -> Path:
    """Rename a file that is in the way, to the first free name of ``NAME.old1``, ``NAME.old2``, ..."""
    names = (path.with_name(f"{path.name}.old{number}") for number in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists()))


def move_into(source: Path, folder: Path) -> None:
    """Sync what the folder ``source`` holds, and move it. A file in the way is replaced, and a folder set aside."""
    for path in filter(Path.is_file, source.rglob("*")):
        _sync(path)
    for path in list(source.iterdir()):
        if (target := folder / path.name).is_dir() or (path.is_dir() and target.exists()):
            set_aside(target)
        path.replace(target)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
