"""Datasets that mix the sequences of several others."""

import heapq
import itertools
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from seqloom.errors import ConfigError, DataError, did_you_mean
from seqloom_datasets.arrays import Array
from seqloom_datasets.base.dataset import Dataset, Indices, Tags
from seqloom_datasets.base.declared import DeclaredDataset
from seqloom_datasets.base.keys import KeyInfo, with_dims
from seqloom_datasets.base.seq import DatasetSeq
from seqloom_datasets.options import check_count
from seqloom_datasets.spec import init_dataset

_MIXINGS = ("interleave", "random_dataset")


class CombinedDataset(DeclaredDataset):
    """The epochs of several datasets, taken in the order of their names and then ordered as one.

    ``data_map`` maps (dataset name, its key) to a key of this dataset. A key that a sequence's dataset lacks is empty.
    Two more values of ``seq_ordering`` keep each dataset's own order: ``interleave`` spreads them evenly, and
    ``random_dataset`` at random. With ``sampling_sizes``, an epoch has only the next so many sequences of each.
    """

    def __init__(
        self,
        datasets: Mapping[str, Any],
        data_map: Mapping[tuple[str, str], str],
        sampling_sizes: int | Mapping[str, int] | None = None,
        data_dims: Mapping[str, Any] | None = None,
        data_dtypes: Mapping[str, str] | None = None,
        window: int = 1,
        interleave_gumbel_scale: float | None = None,
        **kwargs: Any,
    ):
        self._mixing = kwargs.pop("seq_ordering") if kwargs.get("seq_ordering") in _MIXINGS else None
        super().__init__(window=window, **kwargs)
        self._warn_of_options(
            "Set it on the datasets inside.",
            seq_list_filter_file=self.seq_tags_filter is not None,
            unique_seq_tags=self.unique_seq_tags,
            seq_order_seq_lens_file=self._seq_order_seq_lens_file,
        )
        if not datasets or not isinstance(datasets, Mapping):
            raise ConfigError(f"datasets of {self} must be a dict of specs by name, not {datasets!r:.80}.")
        self.datasets = {name: init_dataset(datasets[name], parent_dataset=self) for name in sorted(datasets)}
        self._parts = list(self.datasets.values())
        self.num_shards, self.shard_index = 1, 0  # The parts have inherited the sharding.
        self._sampling_sizes = (
            dict.fromkeys(datasets, sampling_sizes) if isinstance(sampling_sizes, int) else sampling_sizes
        )
        for name, size in (self._sampling_sizes or {}).items():
            check_count(self._part(name), "sampling_sizes", size, least=0)
        self._noise = interleave_gumbel_scale or 0.0
        self._map_keys(data_map, data_dims)
        self._schedule: tuple[Array, Array] | None = None
        """For each position, the number of the part and the position there. None if some part's size is unknown."""
        self._stream: Iterator[tuple[int, DatasetSeq]] = iter(())

    def _part(self, name: str) -> Dataset:
        if name not in self.datasets:
            raise ConfigError(f"{self} has no dataset {name!r}.{did_you_mean(name, self.datasets)}")
        return self.datasets[name]

    def _map_keys(self, data_map: Mapping[tuple[str, str], str], data_dims: Any) -> None:
        infos: dict[str, KeyInfo] = {}
        for source, key in data_map.items():
            if np.shape(source) != (2,):
                raise ConfigError(
                    f"The data_map of {self} must map (dataset name, its key) to a key, but has {source!r}: {key!r}."
                )
            name, own = source
            info = KeyInfo.of_dataset(self._part(name), own)
            theirs, ours = info.shape, infos.setdefault(key, info).shape
            if theirs != ours and None not in theirs + ours:  # Padding would hide that.
                raise DataError(
                    f"{key!r} has frames of shape {theirs} in {self.datasets[name]}, but {ours} elsewhere in {self}."
                )
        self._set_keys(with_dims(infos, data_dims))
        self._key_maps = [{key: own for (of, own), key in data_map.items() if of == name} for name in self.datasets]

    def init_seq_order(
        self, epoch: int | None = None, seq_list: Tags | None = None, seq_order: Indices | None = None
    ) -> bool:
        if seq_list is not None or seq_order is not None:
            raise ConfigError(f"{self} cannot follow a given order. Put the MetaDataset inside it, not around it.")
        super().init_seq_order(epoch=epoch)
        if epoch is None:
            return True
        chosen = [self._start_part(name, epoch) for name in self.datasets]
        known = [positions for positions in chosen if positions is not None]
        if len(known) < len(chosen):
            self._schedule, self._stream = None, self._merge_streams()
        else:
            self._schedule = self._make_schedule(known)
            self._num_seqs = len(self._schedule[0])
        return True

    def _start_part(self, name: str, epoch: int) -> Array | None:
        """Start a part's epoch, and give the positions that are wanted from it."""
        part, size = self.datasets[name], (self._sampling_sizes or {}).get(name)
        part.init_seq_order(epoch=1 if size else epoch)
        if (total := part.num_seqs_if_known()) is None:
            return None
        if not (size and total):
            return np.arange(total)
        rounds, first = divmod((epoch - 1) // self.partition_epoch * size, total)
        part.init_seq_order(epoch=rounds + 1)
        return np.arange(first, first + size) % part.num_seqs

    def _make_schedule(self, chosen: list[Array]) -> tuple[Array, Array]:
        parts, positions = np.repeat(np.arange(len(chosen)), list(map(len, chosen))), np.concatenate(chosen)
        if self._mixing:
            mixed = self._mix(parts, chosen)
            positions[np.argsort(mixed, kind="stable")] = positions.copy()
            parts = mixed
        sorts = self._ordering_for_epoch(self.epoch).needs_lengths and not self._mixing
        order = self.get_seq_order_for_epoch(self.epoch, len(parts), self._sort_lengths(chosen) if sorts else None)
        parts, positions = parts[order], positions[order]
        for number, part in enumerate(self._parts):
            wanted = positions[parts == number]
            if not part._has_random_access() and (np.diff(wanted) <= 0).any():
                part.init_seq_order(epoch=part.epoch, seq_order=np.asarray(part.get_current_seq_order())[wanted])
                positions[parts == number] = np.arange(len(wanted))
        return parts, positions

    def _mix(self, parts: Array, chosen: list[Array]) -> Array:
        """Whose turn it is at each position."""
        seed = self._get_random_seed_for_epoch(self.epoch)
        if self._mixing == "random_dataset":
            random.Random(seed).shuffle(turns := parts.tolist())
            return np.array(turns, np.int64)
        shares = np.concatenate([np.arange(1, len(positions) + 1) / max(len(positions), 1) for positions in chosen])
        noise = np.random.RandomState(seed).gumbel(size=len(shares)) * self._noise
        return parts[np.argsort(shares + noise, kind="stable")]

    def _sort_lengths(self, chosen: list[Array]) -> Array | None:
        found = []
        for part, positions in zip(self._parts, chosen, strict=True):
            if (lengths := part.sort_lengths()) is None:
                return None
            found.append(lengths[np.asarray(part.get_current_seq_order())[positions]])
        return np.concatenate(found)

    def _merge_streams(self) -> Iterator[tuple[int, DatasetSeq]]:
        is_plain = self._ordering_for_epoch(self.epoch).mode in ("default", "sorted") and self.partition_epoch == 1
        if not is_plain or self._mixing == "random_dataset" or self._sampling_sizes:
            raise ConfigError(
                f"A part of {self} does not know its number of sequences. That allows only seq_ordering='default' or "
                "'interleave', without partition_epoch or sampling_sizes."
            )
        streams = [zip(itertools.repeat(number), part.iter_seqs()) for number, part in enumerate(self._parts)]
        if self._mixing:
            return heapq.merge(*streams, key=lambda entry: entry[1].complete_frac or 0.0)
        return itertools.chain(*streams)

    def _can_jump(self) -> bool:
        return self._schedule is not None and all(part._has_random_access() for part in self._parts)

    def _collect_single_seq(self, seq_idx: int) -> DatasetSeq | None:
        if self._schedule is None:
            if (entry := next(self._stream, None)) is None:
                return None
            number, seq = entry
            done = seq.complete_frac
            if done is not None and not self._mixing:
                done = (number + done) / len(self._parts)
        elif seq_idx < self.num_seqs:
            number, position = (column.item(seq_idx) for column in self._schedule)
            seq, done = self._parts[number]._read_seq_at(position), None
        else:
            return None
        own = self._key_maps[number]
        arrays = {key: seq.features[own[key]] if key in own else _empty(info) for key, info in self._key_infos.items()}
        return DatasetSeq(seq_idx, arrays, None, seq.seq_tag, done)

    def _epoch_lengths(self) -> dict[str, Array] | None:
        if self._schedule is None or not self._has_random_access():
            return None
        parts, positions = self._schedule
        lengths = {key: np.zeros(len(parts), np.int32) for key, info in self._key_infos.items() if info.has_time}
        for number, (part, own) in enumerate(zip(self._parts, self._key_maps, strict=True)):
            if (known := part._epoch_lengths()) is None:
                return None
            for key in own.keys() & lengths.keys():
                lengths[key][parts == number] = known[own[key]][positions[parts == number]]
        return lengths

    def _is_sharded(self) -> bool:
        return all(part._is_sharded() for part in self._parts)

    def supports_sharding(self) -> bool:
        return all(part.supports_sharding() for part in self._parts)

    def _requested_workers(self) -> int:
        return max(part._requested_workers() for part in self._parts)

    def finish_epoch(self, *, free_resources: bool = False) -> None:
        for part in self._parts:
            part.finish_epoch(free_resources=free_resources)


class ConcatDataset(CombinedDataset):
    """The epochs of datasets with the same keys, one after the other unless ``seq_ordering`` mixes them."""

    def __init__(self, datasets: Sequence[Any], **kwargs: Any):
        if not datasets or isinstance(datasets, Mapping):
            raise ConfigError(f"datasets of ConcatDataset must be a list of specs, not {datasets!r:.80}.")
        super().__init__({f"{number:09}": spec for number, spec in enumerate(datasets)}, {}, **kwargs)
        keys = self._parts[0].get_data_keys()
        self._map_keys({(name, key): key for name in self.datasets for key in keys}, None)


def _empty(info: KeyInfo) -> Array:
    shape = [0, *(size or 0 for size in info.shape)] if info.has_time else []
    return np.zeros(shape, str if info.dtype == "string" else info.dtype)
