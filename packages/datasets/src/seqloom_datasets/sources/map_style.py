"""Datasets from objects that have a length and can be indexed."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from seqloom.errors import ConfigError, DataError
from seqloom_datasets.arrays import Array, by_key
from seqloom_datasets.base.corpus import CorpusDataset
from seqloom_datasets.base.dataset import Dataset
from seqloom_datasets.base.keys import KeyInfo, keys_of_templates, with_dims
from seqloom_datasets.strings import NumberedStrings, PackedStrings


class StaticDataset(CorpusDataset):
    """Sequences from a list, each a dict of arrays with time on axis 0.

    ``output_dim`` gives (dim, rank) per key. Without it, the dim is the size of the last axis, or 0 for rank 1.
    """

    _bypassed = (*CorpusDataset._bypassed, "read_corpus_seq")

    def __init__(
        self,
        data: Sequence[Mapping[str, Any]],
        target_list: Sequence[str] | None = None,
        input_dim: int | None = None,
        output_dim: Mapping[str, Any] | int | None = None,
        **kwargs: Any,
    ):
        super().__init__(**kwargs)
        if isinstance(data, Mapping) or not isinstance(data, Sized):
            raise ConfigError(f"data of {self} must be a list with a dict for each sequence, not {data!r:.80}.")
        self.data, self.target_list = data, target_list
        self._tags = NumberedStrings("seq-", len(data))
        infos = {key: KeyInfo.of_example(value) for key, value in by_key(data[0]).items()} if len(data) else {}
        self._set_keys(with_dims(with_dims(infos, {"data": input_dim} if input_dim else None), output_dim))

    @classmethod
    def copy_from_dataset(
        cls, dataset: Dataset, start_seq_idx: int = 0, max_seqs: int | None = None
    ) -> "StaticDataset":
        """Hold sequences of another dataset's current epoch in memory."""
        data = [seq.features for seq in itertools.islice(dataset.iter_seqs(start=start_seq_idx), max_seqs)]
        return cls(data, dataset.get_target_list(), dataset.num_inputs, dataset.num_outputs)

    def read_corpus_seq(self, index: int) -> dict[str, Array]:
        return {key: np.array(value) for key, value in by_key(self.data[index]).items()}

    def corpus_lengths(self) -> dict[str, Array]:
        return self._lengths

    @functools.cached_property
    def _lengths(self) -> dict[str, Array]:
        for index, seq in enumerate(self.data):
            if by_key(seq).keys() != self._key_infos.keys():
                raise DataError(
                    f"{self._locate(index)} has the keys {list(seq)}, but the first {list(self._key_infos)}."
                )
        keys = [key for key, info in self._key_infos.items() if info.has_time]
        return {key: np.array([len(seq[key]) for seq in self.data], np.int32) for key in keys}

    def get_target_list(self) -> list[str]:
        return super().get_target_list() if self.target_list is None else list(self.target_list)


class MapDatasetBase:
    """Sequences by index. ``data_types`` describes the keys as ``extern_data`` does; else the first sequence tells."""

    def __init__(self, data_types: Mapping[str, Any] | None = None):
        self.data_types = data_types

    def __len__(self) -> int:
        """The number of sequences."""
        raise NotImplementedError(f"{type(self).__name__} must implement __len__.")

    def __getitem__(self, seq_idx: int) -> Mapping[str, Any]:
        """The arrays of a sequence, by key."""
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
            self._set_keys({key: KeyInfo.of_example(value) for key, value in by_key(self.map_dataset[0]).items()})

    def read_corpus_seq(self, index: int) -> dict[str, Array]:
        return {key: np.array(value) for key, value in by_key(self.map_dataset[index]).items()}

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
