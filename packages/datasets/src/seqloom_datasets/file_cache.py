"""Local copies of files that lie on a slow, shared file system."""

import contextlib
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

from seqloom.errors import ConfigError, DataError, did_you_mean
from seqloom_datasets.files import PathLike, reading

_DAY = 24 * 60 * 60
_DEFAULTS: Mapping[str, Any] = {
    "cache_directory": None,
    "cleanup_disk_usage_wanted_free_ratio": 0.1,
    "cleanup_files_wanted_older_than_days": 1,
}
_settings = dict(_DEFAULTS)


def configure_file_cache(options: Mapping[str, Any]) -> None:
    """Put a config's ``file_cache_opts`` in force, for this process and the workers that it forks."""
    for key, value in options.items():
        if key not in _DEFAULTS:
            raise ConfigError(
                f"file_cache_opts has the key {key!r}, but takes only {', '.join(_DEFAULTS)}."
                + did_you_mean(str(key), _DEFAULTS)
            )
        kind, noun = (str | os.PathLike, "a path") if key == "cache_directory" else (int | float, "a number")
        if not isinstance(value, kind):
            raise ConfigError(f"file_cache_opts[{key!r}] must be {noun}, not {value!r}.")
    _settings.update({**_DEFAULTS, **options})


def _default_directory() -> Path:
    variables = {"TMPDIR": tempfile.gettempdir(), "USER": getpass.getuser(), **os.environ}
    if configured := _settings["cache_directory"]:
        return Path(string.Template(os.fspath(configured)).safe_substitute(variables)).expanduser()
    return Path(variables.get("SEQLOOM_CACHE_DIR") or Path(tempfile.gettempdir(), f"seqloom-cache-{getpass.getuser()}"))


@dataclass(frozen=True)
class CachedFile:
    """In a dataset spec, stands for the path of a local copy of ``filename``."""

    filename: PathLike


class FileCache:
    """A folder of copies, which processes on one machine share.

    It is ``$SEQLOOM_CACHE_DIR``, or else a folder for this user under ``$TMPDIR``. When a copy would leave less than
    ``min_free`` of the disk free, those that were last asked for over a day ago are removed, oldest first.
    :func:`configure_file_cache` changes these defaults.
    """

    def __init__(self, directory: PathLike | None = None, *, min_free: float | None = None):
        self.directory = Path(directory or _default_directory())
        self.min_free = _settings["cleanup_disk_usage_wanted_free_ratio"] if min_free is None else min_free
        self.min_age_days = _settings["cleanup_files_wanted_older_than_days"]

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
            if has_room() or used > time.time() - self.min_age_days * _DAY:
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
