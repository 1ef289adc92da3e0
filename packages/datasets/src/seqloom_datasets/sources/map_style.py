"""Datasets from objects that have a length and can be indexed."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from seqloom_datasets.arrays import Array
from seqloom_datasets.base.corpus import CorpusDataset
from seqloom_datasets.base.keys import KeyInfo, keys_of_templates
from seqloom_datasets.strings import NumberedStrings, PackedStrings


class MapDatasetBase:
    """Sequences by index. ``data_types`` describes the keys as ``extern_data`` does; else the first sequence tells."""

    def __init__(self, data_types: Mapping[str, Any] | None = None):
        self.data_types = data_types

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must implement __len__.")

    def __getitem__(self, seq_idx: int) -> Mapping[str, Any]:
        raise NotImplementedError(f"{type(self).__name__} must implement __getitem__.")

    def get_seq_len(self, seq_idx: int) -> int:
        """Optional: the length to sort by."""
        raise NotImplementedError

    def get_seq_tag(self, seq_idx: int) -> str:
        """Optional: the sequence's name."""
        return f"seq-{seq_idx}"

    def get_seq_order(self, epoch: int | None = None) -> Sequence[int]:
        """Optional: an order that replaces ``seq_ordering``."""
        raise NotImplementedError


class FromListDataset(MapDatasetBase):
    """A list of dicts of arrays, which sort by the length of ``sort_data_key``."""

    def __init__(self, data_list: Sequence[Mapping[str, Any]], sort_data_key: str | None = None, **kwargs: Any):
        super().__init__(**kwargs)
        self.data_list, self.sort_data_key = data_list, sort_data_key

    def __len__(self) -> int:
        return len(self.data_list)

    def __getitem__(self, seq_idx: int) -> Mapping[str, Any]:
        return self.data_list[seq_idx]

    def get_seq_len(self, seq_idx: int) -> int:
        if self.sort_data_key is None:
            raise NotImplementedError
        return len(self.data_list[seq_idx][self.sort_data_key])


class MapDatasetWrapper(CorpusDataset):
    """A :class:`MapDatasetBase`, a function that returns one, or anything else whose items are dicts of arrays."""

    def __init__(self, map_dataset: MapDatasetBase | Callable[[], MapDatasetBase], **kwargs: Any):
        super().__init__(**kwargs)
        self.map_dataset: Any = map_dataset() if callable(map_dataset) else map_dataset
        size, get_tag = len(self.map_dataset), getattr(self.map_dataset, "get_seq_tag", None)
        self._tags = PackedStrings(map(get_tag, range(size))) if get_tag else NumberedStrings("seq-", size)
        if templates := getattr(self.map_dataset, "data_types", None):
            self._set_keys(keys_of_templates(templates, "data_types"))
        elif size:
            self._set_keys({key: KeyInfo.of_example(value) for key, value in self.map_dataset[0].items()})

    def read_corpus_seq(self, index: int) -> dict[str, Array]:
        return {key: np.array(value) for key, value in self.map_dataset[index].items()}

    def sort_lengths(self) -> Array | None:
        return self._lengths

    @functools.cached_property
    def _lengths(self) -> Array | None:
        lengths = self._ask("get_seq_len", lambda method: [method(index) for index in range(len(self._tags))])
        return None if lengths is None else np.array(lengths)

    def _own_order(self) -> Array:
        order = self._ask("get_seq_order", lambda method: method(epoch=self.epoch))
        return super()._own_order() if order is None else self._make_order(None, order)

    def _ask(self, name: str, use: Callable[[Any], Any]) -> Any:
        """What an optional method gives, or None."""
        try:
            return use(getattr(self.map_dataset, name)) if hasattr(self.map_dataset, name) else None
        except NotImplementedError:
            return None
