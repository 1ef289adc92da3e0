"""Putting a checkpoint, and the parts of others that ``preload_from_files`` names, into a model."""

import fnmatch
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from seqloom.errors import CheckpointError, did_you_mean
from seqloom.training import Trainer
from seqloom_datasets.arrays import Array
from seqloom_engine.config.functions import call
from seqloom_engine.config.options import Function, Options, check_choice
from seqloom_engine.log import log
from seqloom_engine.storage.formats import read_weights
from seqloom_engine.storage.model_files import with_suffix


@dataclass(frozen=True, kw_only=True)
class Preload:
    """An entry of ``preload_from_files``."""

    filename: Any
    init_for_train: bool | str = False
    checkpoint_key: str | None = "model"
    prefix: str = ""
    pattern: str | None = None
    ignore_params: Collection[str] = ()
    ignore_params_prefixes: Sequence[str] = ()
    var_name_mapping: Mapping[str, str] = field(default_factory=dict)
    ignore_missing: bool = False
    custom_missing_load_func: Function | None = None

    @classmethod
    def parse(cls, name: str, entry: Mapping[str, Any]) -> "Preload":
        for key in entry:
            check_choice(f"A key of preload_from_files[{name!r}]", key, [option.name for option in fields(cls)])
        if "filename" not in entry:
            raise CheckpointError(f"preload_from_files[{name!r}] lacks its filename.")
        return cls(**entry)

    def applies(self, *, training: bool, is_new: bool) -> bool:
        if self.init_for_train == "always":
            return True
        return training and is_new if self.init_for_train else not training

    def renamed(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        """The file's arrays under the names of the model."""
        prefixed = {self.prefix + name: array for name, array in arrays.items()}
        kept = {
            name: array
            for name, array in prefixed.items()
            if name not in self.ignore_params and not name.startswith(tuple(self.ignore_params_prefixes))
        }
        if unknown := [source for source in self.var_name_mapping.values() if source not in prefixed]:
            raise CheckpointError(
                f"var_name_mapping names {unknown[0]!r}, which {self.filename} does not have."
                + did_you_mean(unknown[0], prefixed)
            )
        return kept | {name: prefixed[source] for name, source in self.var_name_mapping.items()}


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
        loader.load(arrays, origin)
    # In reverse order, so that the first name wins.
    for name, entry in sorted((options.preload_from_files or {}).items(), reverse=True):
        preload = Preload.parse(name, entry)
        if preload.applies(training=training, is_new=is_new):
            loader.preload(name, preload)
    if missing := loader.missing():
        if origin is not None:
            raise CheckpointError(f"The model has {_listing(missing)}, which {origin} lacks. Is it of another model?")
        if loader.has_loaded and not training:
            log.warning(f"No file gives {_listing(missing)}, so they keep their initial values.")
    for hook in options.load_model_post_hooks:
        call("load_model_post_hooks", hook, model=trainer.model)
    return loader.has_loaded


class _Loader:
    """Assigns arrays to a trainer's model, and keeps track of which weights have got none."""

    def __init__(self, trainer: Trainer):
        self._trainer, self._weights = trainer, trainer.weights()
        self._settled = {weight.first_name for weight in self._weights.values() if weight.optional}
        self.has_loaded = False

    def load(self, arrays: Mapping[str, Array], origin: Path) -> list[str]:
        """Assign the arrays that the model has a place for. Returns their names."""
        fitting = {name: array for name, array in arrays.items() if name in self._weights}
        for name, array in fitting.items():
            if isinstance(array, np.ndarray) and array.shape != self._weights[name].shape:
                raise CheckpointError(
                    f"{name} has shape {array.shape} in {origin}, but {self._weights[name].shape} in the model."
                )
        if extra := [name for name in arrays if name not in fitting]:
            log.info(f"The model has no place for {_listing(extra)} of {origin}.")
        self._trainer.set_weights(fitting)
        self._settle(fitting)
        self.has_loaded = True
        return list(fitting)

    def preload(self, name: str, entry: Preload) -> None:
        if entry.filename is None:
            pattern = entry.pattern or entry.prefix + "*"
            self._settle([key for key in self._weights if fnmatch.fnmatchcase(key, pattern)])
            return
        path = with_suffix(str(entry.filename), self._trainer.suffix)
        log.info(f"Preloading {name} from {path}")
        arrays = entry.renamed(read_weights(path, type(self._trainer), entry.checkpoint_key).arrays)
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

    def _made_up(self, entry: Preload, function: Function, arrays: Mapping[str, Array]) -> dict[str, Array]:
        backend = self._trainer.backend
        state = {name: backend.from_numpy(array, "cpu") for name, array in arrays.items()}
        made = {}
        for name, weight in self._weights.items():
            if name.startswith(entry.prefix) and name not in arrays:
                raw = call(
                    "custom_missing_load_func", function, name=name, shape=weight.shape, preload_model_state=state
                )
                if raw is not None:
                    made[name] = raw if isinstance(raw, np.ndarray) else backend.to_numpy(raw)
        return made


def _listing(names: Collection[str], most: int = 5) -> str:
    shown = ", ".join(list(names)[:most]) or "nothing"
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")
