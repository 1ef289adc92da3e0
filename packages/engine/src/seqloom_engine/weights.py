"""Putting a checkpoint, and the parts of others that ``preload_from_files`` names, into a model."""

import fnmatch
import logging
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from seqloom.errors import CheckpointError, did_you_mean
from seqloom.training import Trainer
from seqloom_datasets.arrays import Array
from seqloom_engine.config.options import Options
from seqloom_engine.config.options.checkpoints import PreloadKeys
from seqloom_engine.config.schema import Function
from seqloom_engine.log import log
from seqloom_engine.storage.formats import read_weights
from seqloom_engine.storage.model_files import with_suffix


def load_weights(
    options: Options,
    trainer: Trainer,
    arrays: Mapping[str, Array],
    origin: Path | None,
    *,
    training: bool,
    is_new: bool,
) -> bool:
    """Load the main checkpoint if there is one, then the preloads, and run the hooks. True if a file was loaded."""
    loader = _Loader(trainer)
    if origin is not None:
        log.info(f"Loading {origin}")
        loader.load(arrays, origin, extra_level=logging.INFO if is_new else logging.WARNING)
    # In reverse order, so that the first name wins.
    for name, entry in sorted((options.preload_from_files or {}).items(), reverse=True):
        if entry.init_for_train == "always" or (training and is_new if entry.init_for_train else not training):
            loader.preload(name, entry)
    if missing := loader.missing():
        if origin is not None:
            raise CheckpointError(f"The model has {_listing(missing)}, which {origin} lacks. Is it of another model?")
        if loader.has_loaded and not training:
            log.warning(f"No file gives {_listing(missing)}, so they keep their initial values.")
    for hook in options.load_model_post_hooks:
        hook(model=trainer.model)
    return loader.has_loaded


class _Loader:
    """Assigns arrays to a trainer's model, and keeps track of which weights have got none."""

    def __init__(self, trainer: Trainer):
        self._trainer, self._weights = trainer, trainer.weights()
        self._settled = {weight.first_name for weight in self._weights.values() if weight.optional}
        self.has_loaded = False

    def load(self, arrays: Mapping[str, Array], origin: Path, extra_level: int = logging.INFO) -> list[str]:
        """Assign the arrays that the model has a place for, and log the others. Returns the names of the first."""
        fitting = {name: array for name, array in arrays.items() if name in self._weights}
        for name, array in fitting.items():
            if isinstance(array, np.ndarray) and array.shape != self._weights[name].shape:
                raise CheckpointError(
                    f"{name} has shape {array.shape} in {origin}, but {self._weights[name].shape} in the model."
                )
        if extra := [name for name in arrays if name not in fitting]:
            log.log(extra_level, f"The model has no place for {_listing(extra)} of {origin}.")
        self._trainer.set_weights(fitting)
        self._settle(fitting)
        self.has_loaded = True
        return list(fitting)

    def preload(self, name: str, entry: PreloadKeys) -> None:
        if entry.filename is None:
            pattern = entry.pattern or entry.prefix + "*"
            self._settle([key for key in self._weights if fnmatch.fnmatchcase(key, pattern)])
            return
        path = with_suffix(entry.filename, self._trainer.suffix)
        log.info(f"Preloading {name} from {path}")
        arrays = _renamed(entry, read_weights(path, type(self._trainer), entry.checkpoint_key).arrays)
        if entry.custom_missing_load_func is not None:
            arrays |= self._made_up(entry, entry.custom_missing_load_func, arrays)
        if not (loaded := self.load(arrays, path)):
            raise CheckpointError(
                f"preload_from_files[{name!r}] loads nothing: with prefix {entry.prefix!r}, {path} gives "
                f"{_listing(arrays)}, but the model has {_listing(self._weights)}."
            )
        if not entry.ignore_missing and (missing := self.missing(entry.prefix)):
            raise CheckpointError(
                f"preload_from_files[{name!r}]: {path} lacks {_listing(missing)}. If that is meant, set ignore_missing."
            )
        if entry.init_for_train == "always":
            self._trainer.freeze(loaded)

    def missing(self, prefix: str = "") -> list[str]:
        """The weights under ``prefix`` that need a value and have none."""
        return [
            n for n, weight in self._weights.items() if n.startswith(prefix) and weight.first_name not in self._settled
        ]

    def _settle(self, names: Collection[str]) -> None:
        self._settled.update(self._weights[name].first_name for name in names)

    def _made_up(self, entry: PreloadKeys, function: Function, arrays: Mapping[str, Array]) -> dict[str, Array]:
        backend = self._trainer.backend
        state = {name: backend.from_numpy(array, "cpu") for name, array in arrays.items()}
        made = {}
        for name, weight in self._weights.items():
            if name.startswith(entry.prefix) and name not in arrays:
                raw = function(name=name, shape=weight.shape, preload_model_state=state)
                if raw is not None:
                    made[name] = raw if isinstance(raw, np.ndarray) else backend.to_numpy(raw)
        return made


def _renamed(entry: PreloadKeys, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """A file's arrays under the names of the model."""
    prefixed, mapping = {entry.prefix + name: array for name, array in arrays.items()}, entry.var_name_mapping or {}
    kept = {
        name: array
        for name, array in prefixed.items()
        if name not in entry.ignore_params and not name.startswith(tuple(entry.ignore_params_prefixes))
    }
    if unknown := [source for source in mapping.values() if source not in prefixed]:
        raise CheckpointError(
            f"var_name_mapping names {unknown[0]!r}, which {entry.filename} does not have."
            + did_you_mean(unknown[0], prefixed)
        )
    return kept | {name: prefixed[source] for name, source in mapping.items()}


def _listing(names: Collection[str], most: int = 5) -> str:
    shown = ", ".join(list(names)[:most]) or "nothing"
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")
