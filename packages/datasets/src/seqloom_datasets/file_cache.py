"""Local copies of files that lie on a slow, shared file system."""

import contextlib
import functools
import getpass
import os
import shutil
import string
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seqloom.errors import ConfigError, DataError
from seqloom_datasets.files import PathLike, reading
from seqloom_datasets.options import construct

_DAY = 24 * 60 * 60
_configured: dict[str, Any] = {}
"""A config's ``file_cache_opts``."""


@dataclass(frozen=True)
class CachedFile:
    """In a dataset spec, stands for the path of a local copy of ``filename``."""

    filename: PathLike


class FileCache:
    """A folder of copies, which processes on one machine share.

    Variables in ``cache_directory`` are expanded. By default it is ``$SEQLOOM_CACHE_DIR``, or else a folder for this
    user under ``$TMPDIR``. When a copy would leave less than the wanted ratio of the disk free, those that were last
    asked for before the given number of days are removed, oldest first.
    """

    def __init__(
        self,
        *,
        cache_directory: PathLike | None = None,
        cleanup_files_wanted_older_than_days: float = 1,
        cleanup_disk_usage_wanted_free_ratio: float = 0.1,
    ):
        self._min_age_days, self._min_free = cleanup_files_wanted_older_than_days, cleanup_disk_usage_wanted_free_ratio
        if not isinstance(self._min_age_days, int | float) or not isinstance(self._min_free, int | float):
            raise ConfigError(
                f"The file cache's cleanup options must be numbers, not {self._min_age_days!r} and {self._min_free!r}."
            )
        if not isinstance(cache_directory, str | os.PathLike | None):
            raise ConfigError(f"The file cache's cache_directory must be a path, not {cache_directory!r}.")
        self._given_directory = cache_directory

    @functools.cached_property
    def _directory(self) -> Path:
        given = self._given_directory or os.environ.get("SEQLOOM_CACHE_DIR") or "$TMPDIR/seqloom-cache-$USER"
        template = string.Template(os.fspath(given))
        variables = {"TMPDIR": tempfile.gettempdir(), **os.environ}
        if "USER" in template.get_identifiers():  # In a container, the user may have no name.
            variables.setdefault("USER", getpass.getuser())
        return Path(template.safe_substitute(variables)).expanduser()

    def get_file(self, filename: PathLike) -> str:
        """The path of an up-to-date copy, which keeps the file's name. Without room for one, the original's path."""
        from filelock import FileLock

        source = Path(os.path.abspath(filename))  # noqa: PTH100 (resolving links would change the name)
        with reading(source):
            original = source.stat()
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        copy = self._directory / "files" / source.relative_to(source.anchor)
        copy.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{copy}.lock"):
            if not copy.exists() or file_version(copy.stat()) != file_version(original):
                if not self._make_room(original.st_size):
                    warnings.warn(f"{self._directory} has no room for {source}, which is read in place.", stacklevel=2)
                    return str(source)
                shutil.copyfile(source, f"{copy}.part")
                Path(f"{copy}.part").replace(copy)
            # The access time is set by hand, as many file systems do not keep it.
            os.utime(copy, ns=(time.time_ns(), original.st_mtime_ns))
        return str(copy)

    def _make_room(self, size: int) -> bool:
        from filelock import FileLock, Timeout

        def has_room() -> bool:
            usage = shutil.disk_usage(self._directory)
            return usage.free - size >= self._min_free * usage.total

        if has_room():
            return True
        copies = [lock.with_suffix("") for lock in self._directory.rglob("*.lock")]
        for used, copy in sorted((copy.stat().st_atime, copy) for copy in copies if copy.exists()):
            if has_room() or used > time.time() - self._min_age_days * _DAY:
                break
            with contextlib.suppress(Timeout), FileLock(f"{copy}.lock", timeout=0):
                copy.unlink(missing_ok=True)
        return has_room()


def configure_file_cache(options: Mapping[str, Any]) -> None:
    """Put a config's ``file_cache_opts`` in force, for this process and the workers that it forks."""
    construct(FileCache, options, "file_cache_opts")
    _configured.clear()
    _configured.update(options)


def local_copy(filename: PathLike) -> str:
    """The path of a copy in the cache that is in force."""
    return FileCache(**_configured).get_file(filename)


def localize(spec: Any) -> Any:
    """Replace each :class:`CachedFile` in nested dicts, lists and tuples with the path of its copy."""
    return _map_cached_files(spec, local_copy)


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


def file_version(status: os.stat_result) -> tuple[int, int]:
    """What changes when a file is written to."""
    return status.st_size, status.st_mtime_ns
