"""Building datasets from their descriptions in configs."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

from seqloom.errors import ConfigError, SeqloomError, did_you_mean
from seqloom.plugins import call_hook, hookspec
from seqloom_datasets.base.dataset import Dataset
from seqloom_datasets.file_cache import localize
from seqloom_datasets.options import construct, subclasses_by_name
from seqloom_datasets.spec_strings import parse_spec, spec_for_files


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

    A string is parsed, never evaluated. It can still name any dataset class and any file, so trust it as you would a
    command line.
    """
    if isinstance(kwargs, Dataset):
        return _constructed(kwargs)
    if callable(kwargs):
        return init_dataset(kwargs(), extra_kwargs, default_kwargs, parent_dataset=parent_dataset)
    if isinstance(kwargs, str):
        with _blaming(kwargs):
            return init_dataset(parse_spec(kwargs), extra_kwargs, default_kwargs, parent_dataset=parent_dataset)
    spec = spec_for_files([os.fspath(kwargs)]) if isinstance(kwargs, os.PathLike) else kwargs
    if not isinstance(spec, Mapping) or "class" not in spec:
        raise ConfigError(
            f"A dataset is described by a dict such as {{'class': 'HDFDataset', 'files': [...]}}, not by {spec!r:.200}."
        )
    options = {**_inherited(parent_dataset), **(default_kwargs or {}), **spec, **(extra_kwargs or {})}
    cls = get_dataset_class(options.pop("class"))
    dataset = _constructed(construct(cls, localize(options)))
    dataset.initialize()
    return dataset


def get_dataset_class(name: str | type[Dataset]) -> type[Dataset]:
    """The class of this name: a built-in one, a plugin's, or any subclass of :class:`Dataset` that is defined."""
    if isinstance(name, type) and issubclass(name, Dataset):
        return name
    if not isinstance(name, str):
        raise ConfigError(f"A dataset's class must be a name or a subclass of Dataset, not {name!r:.100}.")
    classes = subclasses_by_name(Dataset)
    if name not in classes:
        classes |= {cls.__name__: cls for found in call_hook(seqloom_dataset_classes).values() for cls in found}
    if name not in classes:
        nearest = {known.lower(): known for known in classes}.get(name.lower(), name)
        raise ConfigError(f"There is no dataset class {name!r:.100}.{did_you_mean(nearest, classes)}")
    return classes[name]


def _constructed(dataset: Dataset) -> Dataset:
    if not hasattr(dataset, "seq_ordering"):
        raise ConfigError(f"{type(dataset).__name__}.__init__ must call super().__init__(**options) first.")
    return dataset


@contextlib.contextmanager
def _blaming(spec: str) -> Iterator[None]:
    """A string has no code for a traceback to point at, so a value of the wrong form is reported with the spec."""
    try:
        yield
    except SeqloomError:
        raise
    except (TypeError, ValueError, AttributeError, LookupError, ArithmeticError, RecursionError) as error:
        raise ConfigError(
            f"The dataset spec {spec!r:.300} has a value of the wrong form ({type(error).__name__}: {error!s:.300})."
        ) from error


def _inherited(parent: Dataset | None) -> dict[str, Any]:
    if parent is None:
        return {}
    options = {"random_seed_offset": parent.random_seed_offset}
    if parent.num_shards > 1:
        options |= {"_num_shards": parent.num_shards, "_shard_index": parent.shard_index}
    return options
