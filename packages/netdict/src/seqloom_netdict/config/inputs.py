"""The inputs of a network: ``extern_data``, its older spellings, or what a dataset says of itself."""

import numbers
from collections.abc import Mapping
from typing import Any

import seqloom as sl
from seqloom.errors import ConfigError
from seqloom_datasets import init_dataset
from seqloom_netdict.config.options import Options


def declared_inputs(options: Options, datasets: Mapping[str, Any], *, forwarding: bool) -> sl.TensorDict:
    """A template for each data key. Unless the config shares a time dim between keys, each has its own."""
    option, declared = "extern_data", options.extern_data
    if not declared:
        option, declared = "num_outputs", _from_numbers(options) or _from_dataset(datasets, forwarding)
    templates = {}
    for key, entry in declared.items():
        try:
            is_tensor = isinstance(entry, sl.Tensor)
            templates[key] = entry.copy_template() if is_tensor else sl.Tensor(**{"name": key, **_keywords(entry)})
        except (TypeError, ValueError) as error:
            raise ConfigError(f"{option}[{key!r}] does not describe a tensor: {error}") from error
    return sl.TensorDict(templates)


def _from_numbers(options: Options) -> dict[str, Any]:
    inputs, outputs = options.num_inputs, options.num_outputs
    declared = {options.default_input: (inputs, 2)} if inputs else {}
    if isinstance(outputs, Mapping):
        return declared | dict(outputs)
    return {options.target: outputs, **declared} if outputs else declared


def _keywords(entry: Any) -> Mapping[str, Any]:
    match entry:
        case Mapping():
            return entry
        case numbers.Integral():
            return {"dim": int(entry), "sparse": True}
        case (numbers.Integral() as dim, 1):
            return {"dim": int(dim), "sparse": True}
        case (numbers.Integral() as dim, numbers.Integral() as rank) if 1 < int(rank) < 10:
            return {"shape": (*[None] * (int(rank) - 1), int(dim))}
    raise ValueError(f"it must be a dict of keywords, a number of classes or (dim, ndim), not {entry!r:.100}")


def _from_dataset(datasets: Mapping[str, Any], forwarding: bool) -> dict[str, Any]:
    # A forwarding should not have to open the training data.
    names = sorted(datasets, key=lambda name: (name == "train") == forwarding)
    if not names:
        raise ConfigError("The config needs extern_data, or num_inputs and num_outputs, or a dataset that tells them.")
    dataset = init_dataset(datasets[names[0]])
    declared = {}
    for key in dataset.get_data_keys():
        keywords = {"shape": (None, *dataset.get_data_shape(key)), "dtype": dataset.get_data_dtype(key)}
        if keywords["dtype"] != "string":
            is_sparse = dataset.is_data_sparse(key)
            declared[key] = keywords | ({"sparse": True, "dim": dataset.get_data_dim(key)} if is_sparse else {})
    dataset.finish_epoch(free_resources=True)
    return declared
