"""What a dataset says about each of its keys."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from seqloom import Tensor, TensorDict
from seqloom.errors import ConfigError
from seqloom_datasets.arrays import dtype_name
from seqloom_datasets.base.dataset import Dataset
from seqloom_datasets.vocab.base import Vocabulary, as_vocab


@dataclass(frozen=True)
class KeyInfo:
    """The type of one key's arrays."""

    dtype: str
    dim: int | None = None
    """The number of classes if it is sparse, and else the size of the last axis."""
    shape: tuple[int | None, ...] = ()
    """Without the time axis."""
    sparse: bool = False
    has_time: bool = True
    labels: list[str] | None = None

    @property
    def rank(self) -> int:
        """The number of axes of one sequence's array."""
        return self.has_time + len(self.shape)

    @classmethod
    def of_vocab(cls, vocab: Vocabulary, dtype: str = "int32") -> "KeyInfo":
        """For the ids of a text."""
        return cls(dtype, vocab.num_labels, sparse=True, labels=vocab.labels)

    @classmethod
    def of_example(cls, value: Any) -> "KeyInfo":
        """What one sequence's array shows. The number of classes is not among that, and is given as 0."""
        array = np.asarray(value)
        sparse = array.dtype.kind in "iu" and array.ndim <= 1
        dim = array.shape[-1] if array.ndim > 1 else 0
        return cls(dtype_name(array.dtype), dim, array.shape[1:], sparse, has_time=array.ndim > 0)

    @classmethod
    def of_dataset(cls, dataset: Dataset, key: str) -> "KeyInfo":
        """What another dataset says about a key."""
        if key not in dataset.get_data_keys():
            raise dataset._unknown_key(key)
        return cls(
            dataset.get_data_dtype(key),
            dataset.get_data_dim(key),
            tuple(dataset.get_data_shape(key)),
            dataset.is_data_sparse(key),
            has_time=(dataset.num_outputs or {}).get(key, (0, 1))[1] > 0,
            labels=dataset.labels.get(key),
        )

    @classmethod
    def of_template(cls, template: Any) -> "KeyInfo":
        """From a ``Tensor``, or from its keywords as in ``extern_data``. A batch dim is ignored."""
        vocab = vocab_of_template(template)
        if not isinstance(template, Mapping):
            template = {name: getattr(template, name) for name in ("dims", "dtype", "sparse_dim")}
        sparse_dim, dim = template.get("sparse_dim"), template.get("dim")
        sparse = bool(template.get("sparse")) or sparse_dim is not None or vocab is not None
        if (dims := template.get("dims", template.get("dim_tags"))) is not None:
            shape = [axis.dimension for axis in dims if not axis.is_batch_dim()]
        else:
            shape = list(template.get("shape", [None] if sparse or dim is None else [None, dim]))
        if sparse_dim is not None:
            dim = sparse_dim.dimension
        elif dim is None:
            dim = vocab.num_labels if vocab else shape[-1] if shape and not sparse else None
        dtype = template.get("dtype") or ("int32" if sparse else "float32")
        return cls(dtype, dim, tuple(shape[1:]), sparse, has_time=bool(shape), labels=vocab.labels if vocab else None)


TEXT = KeyInfo("string", 0, has_time=False)
"""A key that holds one string per sequence."""


def vocab_of_template(template: Any) -> Vocabulary | None:
    """The vocabulary of a ``Tensor`` or of its keywords, if it has one."""
    options = template if isinstance(template, Mapping) else {"sparse_dim": template.sparse_dim}
    vocab = options.get("vocab") or getattr(options.get("sparse_dim"), "vocab", None)
    return as_vocab(vocab) if vocab else None


def keys_of_templates(templates: Any, option: str) -> dict[str, KeyInfo]:
    """From a ``TensorDict``, or a dict in the form of ``extern_data``. ``option`` names it in messages."""
    return {key: KeyInfo.of_template(template) for key, template in templates_by_key(templates, option).items()}


def templates_by_key(templates: Any, option: str) -> Mapping[str, Any]:
    """The same argument as a dict, each of whose values is a ``Tensor`` or its keywords."""
    by_key = templates.data if isinstance(templates, TensorDict) else templates
    if not isinstance(by_key, Mapping) or not all(isinstance(each, Mapping | Tensor) for each in by_key.values()):
        raise ConfigError(
            f"{option} must describe each key as extern_data does, such as {{'data': {{'dim': 10, 'sparse': True}}}}, "
            f"but is {templates!r:.200}."
        )
    return by_key


def keys_of(dataset: Dataset) -> dict[str, KeyInfo]:
    """What a dataset says about all its keys."""
    return {key: KeyInfo.of_dataset(dataset, key) for key in dataset.get_data_keys()}


def convert_data_dims(data_dims: Any, leave_dict_as_is: bool = False) -> dict[str, Any]:
    """Bring the older forms of ``num_outputs`` to key -> (dim, rank). A bare number is that of the ``classes``."""
    converted: dict[str, Any] = {}
    for key, value in ({"classes": data_dims} if isinstance(data_dims, int) else data_dims).items():
        if isinstance(value, int):
            converted[key] = value, 2 if key == "data" else 1
        elif isinstance(value, Mapping):
            info = KeyInfo.of_template(value)
            converted[key] = value if leave_dict_as_is else (info.dim, info.rank)
        else:
            converted[key] = tuple(value)
    return converted


def with_dims(infos: Mapping[str, KeyInfo], data_dims: Any) -> dict[str, KeyInfo]:
    """Override the dims of some keys, with an option in the form of ``num_outputs``."""
    dims = {key: dim for key, (dim, _) in convert_data_dims(data_dims or {}).items()}
    return {key: replace(info, dim=dims.get(key, info.dim)) for key, info in infos.items()}
