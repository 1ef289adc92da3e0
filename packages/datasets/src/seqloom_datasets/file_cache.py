"""Local copies of files that lie on a slow, shared file system."""

import contextlib
import getpass
import os
import shutil
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seqloom.errors import DataError
from seqloom_datasets.files import PathLike, reading

_DAY = 24 * 60 * 60


@dataclass(frozen=True)
class CachedFile:
    """In a dataset spec, stands for the path of a local copy of ``filename``."""

    filename: PathLike


class FileCache:
    """A folder of copies, which processes on one machine share.

    It is ``$SEQLOOM_CACHE_DIR``, or else a folder for this user under ``$TMPDIR``. When a copy would leave less than
    ``min_free`` of the disk free, those that were last asked for over a day ago are removed, oldest first.
    """

    def __init__(self, directory: PathLike | None = None, *, min_free: float = 0.1):
        default = Path(tempfile.gettempdir(), f"seqloom-cache-{getpass.getuser()}")
        self.directory = Path(directory or os.environ.get("SEQLOOM_CACHE_DIR") or default)
        self.min_free = min_free

    def get_file(self, filename: PathLike) -> str:
        """The path of an up-to-date copy, which keeps the file's name. Without room for one, the original's path."""
        from filelock import FileLock

        source = Path(os.path.abspath(filename))  # noqa: PTH100 (resolving links would change the name)
        with reading(source):
            original = source.stat()
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        copy = self.directory / "files" / source.relative_to(source.anchor)
        copy.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{copy}.lock"):
            if not copy.exists() or _version(copy.stat()) != _version(original):
                if not self._make_room(original.st_size):
                    warnings.warn(f"{self.directory} has no room for {source}, which is read in place.", stacklevel=2)
                    return str(source)
                shutil.copyfile(source, f"{copy}.part")
                Path(f"{copy}.part").replace(copy)
            # The access time is set by hand, as many file systems do not keep it.
            os.utime(copy, ns=(time.time_ns(), original.st_mtime_ns))
        return str(copy)

    def _make_room(self, size: int) -> bool:
        from filelock import FileLock, Timeout

        def has_room() -> bool:
            usage = shutil.disk_usage(self.directory)
            return usage.free - size >= self.min_free * usage.total

        if has_room():
            return True
        copies = [lock.with_suffix("") for lock in self.directory.rglob("*.lock")]
        for used, copy in sorted((copy.stat().st_atime, copy) for copy in copies if copy.exists()):
            if has_room() or used > time.time() - _DAY:
                break
            with contextlib.suppress(Timeout), FileLock(f"{copy}.lock", timeout=0):
                copy.unlink(missing_ok=True)
        return has_room()


def localize(spec: Any) -> Any:
    """Replace each :class:`CachedFile` in nested dicts, lists and tuples with the path of its copy."""
    return _map_cached_files(spec, lambda filename: FileCache().get_file(filename))


def copy_in_background(spec: Any) -> None:
    """Start making the copies that :func:`localize` will need."""

    def copy() -> None:
        with contextlib.suppress(OSError, DataError):  # It is raised again when the file is needed.
            localize(spec)

    filenames: list[PathLike] = []
    _map_cached_files(spec, filenames.append)
    if filenames:
        threading.Thread(target=copy, daemon=True).start()


def _map_cached_files(value: Any, function: Callable[[PathLike], object]) -> Any:
    if isinstance(value, CachedFile):
        return function(value.filename)
    if type(value) is dict:
        return {key: _map_cached_files(item, function) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_map_cached_files(item, function) for item in value)
    return value


def _version(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns
