"""Building datasets from their descriptions in configs."""

import os
from collections.abc import Mapping
from typing import Any

from seqloom.errors import ConfigError, DataError, did_you_mean
from seqloom.plugins import call_hook, hookspec
from seqloom_datasets.base.dataset import Dataset
from seqloom_datasets.file_cache import localize
from seqloom_datasets.files import suffix_of
from seqloom_datasets.literals import parse_dict
from seqloom_datasets.options import construct, subclasses_by_name

MANIFEST_SUFFIXES = (".jsonl", ".json", ".ndjson", ".csv", ".tsv")


@hookspec
def seqloom_dataset_classes() -> list[type[Dataset]]:
    """The hook by which a plugin adds dataset classes. Specs refer to them by their class names."""
    raise NotImplementedError


def init_dataset(
    kwargs: Any,
    extra_kwargs: Mapping[str, Any] | None = None,
    default_kwargs: Mapping[str, Any] | None = None,
    *,
    parent_dataset: Dataset | None = None,
) -> Dataset:
    """Construct and initialise the dataset that ``kwargs`` describes.

    That is a dict of options with a ``class`` (a name or a subclass), a function that returns a description, a dataset,
    which is returned as it is, or a string: such a dict written out, ``"Class:key=value,..."``, or the paths of
    HDF files, zips or manifests, with commas between them. ``extra_kwargs`` override its options, and
    ``default_kwargs`` fill in for missing ones. The seed offset and the sharding of a ``parent_dataset`` are
    defaults too.
    """
    if isinstance(kwargs, Dataset):
        return kwargs
    if callable(kwargs):
        return init_dataset(kwargs(), extra_kwargs, default_kwargs, parent_dataset=parent_dataset)
    spec = _parse(kwargs) if isinstance(kwargs, str) else kwargs
    if isinstance(spec, os.PathLike):
        spec = _spec_for_files([os.fspath(spec)])
    if not isinstance(spec, Mapping) or "class" not in spec:
        raise ConfigError(
            f"A dataset is described by a dict such as {{'class': 'HDFDataset', 'files': [...]}}, not by {spec!r:.200}."
        )
    options = {**_inherited(parent_dataset), **(default_kwargs or {}), **spec, **(extra_kwargs or {})}
    cls = get_dataset_class(options.pop("class"))
    dataset = construct(cls, localize(options))
    dataset.initialize()
    return dataset


def get_dataset_class(name: str | type[Dataset]) -> type[Dataset]:
    """The class of this name: a built-in one, a plugin's, or any subclass of :class:`Dataset` that is defined."""
    if isinstance(name, type) and issubclass(name, Dataset):
        return name
    classes = subclasses_by_name(Dataset)
    if name not in classes:
        classes |= {cls.__name__: cls for found in call_hook(seqloom_dataset_classes).values() for cls in found}
    if not isinstance(name, str) or name not in classes:
        nearest = {known.lower(): known for known in classes}.get(str(name).lower(), str(name))
        raise ConfigError(f"There is no dataset class {name!r}.{did_you_mean(nearest, classes)}")
    return classes[name]


def _inherited(parent: Dataset | None) -> dict[str, Any]:
    if parent is None:
        return {}
    options = {"random_seed_offset": parent.random_seed_offset}
    if parent.num_shards > 1:
        options |= {"_num_shards": parent.num_shards, "_shard_index": parent.shard_index}
    return options


def _parse(text: str) -> dict[str, Any]:
    if text.lstrip().startswith("{"):
        return {key: value for _, key, value in parse_dict(text, "The dataset spec")}
    name, colon, arguments = text.partition(":")
    if not (colon and name.isidentifier() and len(name) > 1):
        return _spec_for_files(text.split(","))
    pairs = (argument.partition("=") for argument in arguments.split(",") if argument)
    return {"class": name} | {key.strip(): _parse_value(value.strip()) for key, _, value in pairs}


def _spec_for_files(paths: list[str]) -> dict[str, Any]:
    suffix = suffix_of(paths[0])
    if suffix == ".zip":
        return {"class": "OggZipDataset", "path": paths, "audio": {"features": "raw"}, "targets": None}
    if suffix in MANIFEST_SUFFIXES:
        return {"class": "ManifestDataset", "path": paths}
    return {"class": "HDFDataset", "files": paths}


def _parse_value(text: str) -> Any:
    try:
        return _parse(f"{{'value': {text}}}")["value"]
    except DataError:
        return text
