"""From ``extern_data`` and a dataset's batch to the feed of a step, refusing data that does not fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import seqloom as sl
from seqloom.errors import ConfigError, DataError, did_you_mean
from seqloom.training import Feed
from seqloom.training.step import TAG_KEY
from seqloom_datasets.arrays import Array
from seqloom_datasets.batches.batch import Batch

_WIDENED = {np.uint16: np.int32, np.uint32: np.int64, np.uint64: np.int64}


def make_templates(option: str, entries: Mapping[str, Any]) -> sl.TensorDict:
    """The tensors that ``extern_data`` or ``model_outputs`` declares."""
    templates = {}
    for key, entry in entries.items():
        try:
            templates[key] = (
                entry.copy_template() if isinstance(entry, sl.Tensor) else sl.Tensor(**{"name": key, **entry})
            )
        except (TypeError, ValueError) as error:
            raise ConfigError(f"{option}[{key!r}] does not describe a tensor: {error}") from error
    return sl.TensorDict(templates)


def input_templates(entries: Mapping[str, Any], *, for_inference: bool = False) -> sl.TensorDict:
    """What a step gets: the entries of ``extern_data``, and the tags."""
    templates = {TAG_KEY: sl.Tensor(TAG_KEY, [sl.batch_dim], "string")}
    for key, template in make_templates("extern_data", entries).data.items():
        if template.dims[:1] != (sl.batch_dim,):
            raise ConfigError(f"extern_data[{key!r}] has dims {template.dims}, but the first must be batch_dim.")
        if template.available_for_inference or not for_inference:
            templates[key] = template
    return sl.TensorDict({key: templates[key] for key in sorted(templates, key=lambda key: key == TAG_KEY)})


class Feeder:
    """Makes feeds from the batches of one dataset."""

    def __init__(self, templates: sl.TensorDict, dataset_name: str, *, check_values: bool):
        self._templates = {key: template for key, template in templates.data.items() if key != TAG_KEY}
        self._dataset_name, self._check_values = dataset_name, check_values
        self._time_keys: dict[str, str] = {}
        """For each key with a dynamic axis 1, the first key that has the same dim there."""
        first_keys: dict[sl.Dim, str] = {}
        for key, template in self._templates.items():
            if len(template.dims) > 1 and template.dims[1].dimension is None:
                self._time_keys[key] = first_keys.setdefault(template.dims[1], key)

    def __call__(self, batch: Batch) -> Feed:
        data = {}
        for key, template in self._templates.items():
            array = batch.data.get(key, batch.positions if key == "seq_idx" else None)
            if array is None:
                raise DataError(
                    f"extern_data declares {key!r}, but sequence {batch.tags[0]!r} of the dataset "
                    f"{self._dataset_name!r} has only {sorted(batch.data)}.{did_you_mean(key, batch.data)} "
                    'To forward without it, add "available_for_inference": False to its entry.'
                )
            if array.shape[2:] == (1,) and len(template.dims) == 2:  # Such as the one channel of raw audio.
                array = array[:, :, 0]
            self._check_shape(batch, key, template, array)
            if self._check_values and array.size:
                self._check_content(batch, key, template, array)
            data[key] = array.astype(_WIDENED.get(array.dtype.type, array.dtype), copy=False)
        data[TAG_KEY] = np.array(batch.tags)
        return Feed(data, {key: batch.lengths[key] for key in self._time_keys})

    def _check_shape(self, batch: Batch, key: str, template: sl.Tensor, array: Array) -> None:
        declared = [dim.dimension for dim in template.dims[1:]]
        if len(declared) != array.ndim - 1 or any(
            size not in (None, actual) for size, actual in zip(declared[1:], array.shape[2:], strict=True)
        ):
            shape = (int(batch.lengths[key][0]), *array.shape[2:]) if array.ndim > 1 else ()
            raise self._error(
                batch, 0, key, f"has shape {shape}, but extern_data declares the dims {template.dims[1:]}"
            )
        if not declared:
            return
        lengths, first_key = batch.lengths[key], self._time_keys.get(key)
        if first_key is None and (wrong := lengths != declared[0]).any():
            row = int(wrong.argmax())
            raise self._error(
                batch, row, key, f"has {lengths[row]} entries, but extern_data declares {template.dims[1]}"
            )
        if first_key not in (None, key) and (wrong := lengths != batch.lengths[first_key]).any():
            row = int(wrong.argmax())
            raise self._error(
                batch,
                row,
                key,
                f"has length {lengths[row]} and {first_key!r} has {batch.lengths[first_key][row]}, but in extern_data "
                f"they share the dim {template.dims[1].name!r}. If they may differ, give each a dim of its own",
            )

    def _check_content(self, batch: Batch, key: str, template: sl.Tensor, array: Array) -> None:
        classes, is_float = template.sparse_dim, array.dtype.kind == "f"
        if classes is not None and is_float:
            raise self._error(
                batch, 0, key, f"holds {array.dtype} values, but extern_data declares labels of {classes}: use integers"
            )
        if is_float and not np.isfinite(array).all():
            place = np.argwhere(~np.isfinite(array))[0]
            problem = "is not finite"
        elif classes is not None and classes.dimension and not 0 <= array.min() <= int(array.max()) < classes.dimension:
            place = np.argwhere((array < 0) | (array.astype("int64") >= classes.dimension))[0]
            problem = f"is out of the range 0 to {classes.dimension - 1} of its sparse dim {classes.name!r}"
        else:
            return
        where = f" at index {', '.join(map(str, place[1:]))}" if len(place) > 1 else ""
        reason = (
            f"has the value {array[tuple(place)]}{where}, which {problem}. If that is meant, set check_data = False"
        )
        raise self._error(batch, place[0], key, reason)

    def _error(self, batch: Batch, row: int, key: str, problem: str) -> DataError:
        return DataError(f"In sequence {batch.tags[row]!r} of the dataset {self._dataset_name!r}, {key!r} {problem}.")
