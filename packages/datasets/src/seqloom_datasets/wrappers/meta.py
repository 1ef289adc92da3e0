"""Joining datasets by tag."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from seqloom.errors import ConfigError, DataError, did_you_mean
from seqloom_datasets.arrays import Array
from seqloom_datasets.base.corpus import CorpusDataset
from seqloom_datasets.base.dataset import Dataset, Indices, Tags
from seqloom_datasets.base.keys import KeyInfo, with_dims
from seqloom_datasets.base.seq import DatasetSeq
from seqloom_datasets.files import PathLike, as_paths, read_pickle, suffix_of
from seqloom_datasets.sources.generated import AnythingDataset
from seqloom_datasets.spec import init_dataset
from seqloom_datasets.strings import PackedStrings, Strings
from seqloom_datasets.tag_files import read_lengths, read_tags


class MetaDataset(CorpusDataset):
    """Each sequence takes its keys from the sequences with the same tag in several datasets.

    ``data_map`` maps each key to (dataset name, its key there). The order is that of ``seq_order_control_dataset``, by
    that dataset's own options. Without one, this dataset orders the tags in ``seq_list_file``, or else those of the
    dataset behind ``data``. Where tags differ between the parts, ``seq_list_file`` is a dict of parallel lists by name.
    """

    def __init__(
        self,
        datasets: Mapping[str, Any],
        data_map: Mapping[str, tuple[str, str]],
        seq_list_file: PathLike | Sequence[PathLike] | Mapping[str, PathLike] | None = None,
        seq_order_control_dataset: str | None = None,
        seq_lens_file: PathLike | None = None,
        data_dims: Mapping[str, Any] | None = None,
        data_dtypes: Mapping[str, str] | None = None,
        window: int = 1,
        **kwargs: Any,
    ):
        super().__init__(window=window, **kwargs)
        self.data_map, self.seq_order_control_dataset = dict(data_map), seq_order_control_dataset
        self._seq_lens_file = seq_lens_file
        if not isinstance(datasets, Mapping):
            raise ConfigError(f"datasets of {self} must be a dict of specs by name, not {datasets!r:.80}.")
        if not data_map:
            raise ConfigError(f"The data_map of {self} is empty.")
        for key, source in data_map.items():
            if np.shape(source) != (2,):
                raise ConfigError(
                    f"The data_map of {self} must map {key!r} to (dataset name, its key), not to {source!r}."
                )
        self._main, _ = data_map.get("data") or next(iter(data_map.values()))
        names = [seq_order_control_dataset or self._main, *(name for name, _ in data_map.values())]
        self.datasets = {name: self._build(datasets, name) for name in dict.fromkeys(names)}
        infos = {key: KeyInfo.of_dataset(self.datasets[name], own) for key, (name, own) in data_map.items()}
        self._set_keys(with_dims(infos, data_dims))

        self._tag_lists = _read_tag_lists(seq_list_file, list(self.datasets)) if seq_list_file else {}
        self._tags = self._tag_lists[self._main] if seq_list_file else self._tags_of(self.datasets[names[0]])
        self._rows: dict[str, Array | None] = {}

    def _build(self, specs: Mapping[str, Any], name: str) -> Dataset:
        if name not in specs:
            raise ConfigError(f"{self} has no dataset {name!r}, only {list(specs)}.{did_you_mean(name, specs)}")
        return init_dataset(specs[name], default_kwargs={"name": name}, parent_dataset=self)

    def _tags_of(self, part: Dataset) -> Strings:
        try:
            return part._corpus_tags()
        except NotImplementedError as error:
            raise ConfigError(f"{self} joins its parts by tag, but {error} Give them in seq_list_file.") from None

    @property
    def _control(self) -> Dataset | None:
        return self.datasets.get(self.seq_order_control_dataset or "")

    def _make_order(self, seq_list: Tags | None, seq_order: Indices | None) -> Array:
        """Also starts the epoch in all parts."""
        control = self._control if seq_list is None and seq_order is None else None
        order = super()._make_order(seq_list, seq_order) if control is None else self._order_of(control)
        for name, part in self.datasets.items():
            if part is control:
                continue
            if isinstance(part, CorpusDataset) and not isinstance(part, AnythingDataset):
                part.init_seq_order(epoch=self.epoch, seq_order=self._translate(order, name))
            else:
                tags = self._tag_lists.get(name, self._tags)
                part.init_seq_order(epoch=self.epoch, seq_list=[tags[index] for index in order.tolist()])
        return order

    def _order_of(self, control: Dataset) -> Array:
        control.init_seq_order(epoch=self.epoch)
        if not self._tag_lists:
            return np.asarray(control.get_current_seq_order(), np.int64)
        own = control._corpus_tags()
        wanted = [own[index] for index in control.get_current_seq_order()]
        order = self._tag_lists[self.seq_order_control_dataset or ""].find(wanted)
        if (order < 0).any():
            raise DataError(f"The seq_list_file of {self} lacks {wanted[int(order.argmin())]!r} of {control}.")
        return order

    def _translate(self, indices: Array, name: str) -> Array:
        """Our corpus indices as those of a part. The tags are matched only once."""
        part, tags = self.datasets[name], self._tag_lists.get(name, self._tags)
        if name not in self._rows:
            theirs = part._corpus_tags()
            self._rows[name] = None if theirs == tags else theirs.find(tags)
        if (rows := self._rows[name]) is None:
            return indices
        translated: Array = rows[indices]
        if missing := int((translated < 0).sum()):
            raise DataError(
                f"{part} has no sequence with the tag {tags[indices.item(translated.argmin())]!r}, which {self} needs "
                f"({missing} of {len(indices)} are missing). To leave them out, give a seq_list_filter_file to the "
                "dataset that decides the order."
            )
        return translated

    def _can_jump(self) -> bool:
        return self._parts_can_jump

    @functools.cached_property
    def _parts_can_jump(self) -> bool:
        return all(part._has_random_access() for part in self.datasets.values())

    def _collect_single_seq(self, seq_idx: int) -> DatasetSeq | None:
        if seq_idx >= len(self._order):
            return None
        index = self._order.item(seq_idx)
        seqs = {name: part._read_seq_at(seq_idx) for name, part in self.datasets.items()}
        for name, seq in seqs.items():
            if seq.seq_tag != (wanted := self._tag_lists.get(name, self._tags)[index]):
                raise DataError(
                    f"{self.datasets[name]} gave {seq.seq_tag!r} where {self} asked for {wanted!r}. "
                    "Its init_seq_order must honour seq_list."
                )
        return self._join(seqs, seq_idx, index)

    def get_corpus_seq(self, corpus_seq_idx: int) -> DatasetSeq:
        index = np.array([corpus_seq_idx])
        seqs = {name: part.get_corpus_seq(self._translate(index, name).item()) for name, part in self.datasets.items()}
        return self._join(seqs, corpus_seq_idx, corpus_seq_idx)

    def _join(self, seqs: Mapping[str, DatasetSeq], seq_idx: int, index: int) -> DatasetSeq:
        features = {key: seqs[name].features[own] for key, (name, own) in self.data_map.items()}
        return DatasetSeq(seq_idx, features, None, self._tags[index])

    def have_get_corpus_seq(self) -> bool:
        return all(part.have_get_corpus_seq() for part in self.datasets.values())

    def sort_lengths(self) -> Array | None:
        if self._seq_lens_file:
            return self._lengths_by_tag
        lengths = self.datasets[self._main].sort_lengths()
        return None if lengths is None else lengths[self._translate(np.arange(len(self._tags)), self._main)]

    @functools.cached_property
    def _lengths_by_tag(self) -> Array:
        assert self._seq_lens_file
        return read_lengths(self._seq_lens_file, self._tags)

    def _epoch_lengths(self) -> dict[str, Array] | None:
        if not (self._has_random_access() and len(self._order)):
            return None
        lengths = {}
        for name, part in self.datasets.items():
            if (known := part._epoch_lengths()) is None:
                return None
            lengths[name] = known
        return {key: lengths[name][own] for key, (name, own) in self.data_map.items() if own in lengths[name]}

    def set_seq_ordering(self, seq_ordering: str) -> None:
        super().set_seq_ordering(seq_ordering)
        if self._control:
            self._control.set_seq_ordering(seq_ordering)

    def supports_seq_order_sorting(self) -> bool:
        return self._control.supports_seq_order_sorting() if self._control else super().supports_seq_order_sorting()

    def _is_sharded(self) -> bool:
        return self._control._is_sharded() if self._control else super()._is_sharded()

    def _requested_workers(self) -> int:
        return max(part._requested_workers() for part in self.datasets.values())

    def finish_epoch(self, *, free_resources: bool = False) -> None:
        for part in self.datasets.values():
            part.finish_epoch(free_resources=free_resources)


def _read_tag_lists(source: Any, names: list[str]) -> dict[str, Strings]:
    """The tags of each part, in lists that run in parallel."""
    if isinstance(source, Mapping):
        lists = {name: read_tags(path) for name, path in source.items()}
    elif suffix_of((paths := as_paths(source))[0]) == ".pkl" and isinstance(stored := read_pickle(paths[0]), dict):
        lists = stored
    else:
        return dict.fromkeys(names, PackedStrings(itertools.chain.from_iterable(map(read_tags, paths))))
    packed: dict[str, Strings] = {name: PackedStrings(lists.get(name, ())) for name in names}
    if len(set((sizes := {name: len(tags) for name, tags in packed.items()}).values())) > 1:
        raise DataError(f"The seq_list_file {source} must list as many tags for each dataset, but it has {sizes}.")
    return packed
