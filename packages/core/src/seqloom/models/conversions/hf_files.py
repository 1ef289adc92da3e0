"""The files of a model in Hugging Face's format, in a folder or on the hub. Nothing in them is ever executed."""

# Path's methods raise for an overlong name or an unknown user, where those of os.path say that there is no such file.
# ruff: noqa: PTH111, PTH112, PTH113, PTH114

import json
import os
from pathlib import Path
from typing import Any

from seqloom.errors import CheckpointError
from seqloom.libraries import require
from seqloom.safetensors_file import SafetensorsFile

MAX_JSON_BYTES = 16 << 20

_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"


class ModelFiles:
    """A string that is not a path is a name on the hub, from which files are downloaded as they are needed."""

    def __init__(self, source: str | os.PathLike[str], revision: str | None) -> None:
        self.source, self.revision = os.fspath(source), revision
        path = os.path.expanduser(source)
        self._folder = Path(path) if os.path.isdir(path) else None
        local = not isinstance(source, str) or source.startswith((".", "/", "~")) or os.path.lexists(path)
        if self._folder is None and local:
            raise CheckpointError(f"{self.source} is no folder. Name the one that holds the model's config.json.")
        if self._folder is not None and revision is not None:
            raise CheckpointError(f"{self.source} is a folder, but only a model on the hub has a revision.")

    def config(self) -> dict[str, Any]:
        """The content of config.json."""
        if (path := self._find("config.json")) is None:
            raise CheckpointError(f"{self.source} has no config.json.")
        return _read_json(path)

    def weights(self) -> list[SafetensorsFile]:
        """The files that hold the arrays."""
        import safetensors

        files = []
        for path in self._weight_files():
            try:
                files.append(SafetensorsFile(path))
            except safetensors.SafetensorError as error:
                raise CheckpointError(f"{path} is damaged, or only Git LFS' pointer to the file: {error}") from error
        return files

    def _weight_files(self) -> list[Path]:
        if (path := self._find(_WEIGHTS)) is not None:
            return [path]
        if (index := self._find(_INDEX)) is None:
            raise CheckpointError(
                f"{self.source} has neither {_WEIGHTS} nor {_INDEX}. A pytorch_model.bin is a pickle, and is not read. "
                "Load it with transformers, and write it again with save_pretrained."
            )
        shards = _read_json(index).get("weight_map")
        if not isinstance(shards, dict) or not all(isinstance(n, str) and Path(n).name == n for n in shards.values()):
            raise CheckpointError(f"{index} needs a weight_map that names files beside it.")
        paths = []
        for name in sorted(set(shards.values())):
            if (path := self._find(name)) is None:
                raise CheckpointError(f"{self.source} lacks {name!r:.200}, which its {_INDEX} lists.")
            paths.append(path)
        return paths

    def _find(self, name: str) -> Path | None:
        if self._folder is None:
            return self._download(name)
        if os.path.isfile(path := self._folder / name):
            return path
        if os.path.islink(path):
            raise CheckpointError(
                f"{path} is a link to {path.readlink()}, which is no file. The hub's cache consists of links, so copy "
                "from it with cp -rL."
            )
        return None

    def _download(self, name: str) -> Path | None:
        require(f"{self.source} is no folder, and a download", "huggingface_hub")
        from huggingface_hub import errors, hf_hub_download

        try:
            return Path(hf_hub_download(self.source, name, revision=self.revision))
        except errors.EntryNotFoundError as error:
            # Without a connection, a file that is not in the cache may just as well not exist.
            if name == _WEIGHTS or not isinstance(error, errors.LocalEntryNotFoundError):
                return None
            raise CheckpointError(f"{self.source} is no folder, and {name} cannot be downloaded: {error}") from error
        except (OSError, errors.HFValidationError) as error:
            raise CheckpointError(f"{self.source} is no folder, and the hub does not give it: {error}") from error


def _read_json(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise CheckpointError(f"{path} is larger than the limit of {MAX_JSON_BYTES >> 20} MiB.")
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise CheckpointError(f"{path} cannot be read as JSON: {error}") from error
    if not isinstance(content, dict):
        raise CheckpointError(f"{path} must hold a JSON object, but holds a {type(content).__name__}.")
    return content
