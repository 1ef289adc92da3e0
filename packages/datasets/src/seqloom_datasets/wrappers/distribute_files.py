"""Corpora that are too large to open at once."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from seqloom.errors import ConfigError, DataError
from seqloom_datasets.base.dataset import NUM_SEEDS, Indices, Tags
from seqloom_datasets.base.keys import keys_of
from seqloom_datasets.file_cache import CachedFile, copy_in_background
from seqloom_datasets.files import PathLike, numbered_lines, read_text, reading, suffix_of
from seqloom_datasets.literals import parse_list
from seqloom_datasets.spec import init_dataset
from seqloom_datasets.strings import Strings
from seqloom_datasets.wrappers.base import WrapperDataset


class DistributeFilesDataset(WrapperDataset):
    """Shares ``files`` out over ``partition_epoch`` epochs, by size, and opens only those of the current one.

    ``files`` is a list, whose items may be nested, a function that returns it, or a ``.txt``, ``.json`` or ``.py`` file
    that holds it. ``seq_ordering`` orders the files, and ``get_sub_epoch_dataset(files)`` describes their dataset.
    With ``distrib_shard_files``, each rank under ``torchrun`` gets files of its own. The ``CachedFile`` copies of the
    next ``preload_next_n_sub_epochs`` epochs are made in the background.
    """

    def __init__(
        self,
        *,
        files: Sequence[Any] | Callable[[], Sequence[Any]] | PathLike,
        get_sub_epoch_dataset: Callable[[list[Any]], Any],
        use_worker_proc: bool = True,
        preload_next_n_sub_epochs: int | None = None,
        buffer_size: int = 1,
        distrib_shard_files: bool = False,
        sharding_fix: bool | None = None,
        _meta_info_cache: None = None,
        _distrib_info: None = None,
        **kwargs: Any,
    ):
        super().__init__(**kwargs)
        self._warn_of_options(
            "It only orders files. Set that in the spec of get_sub_epoch_dataset.",
            seq_list_filter_file=self.seq_tags_filter is not None,
            unique_seq_tags=self.unique_seq_tags,
            repeat_epoch=self.repeat_epoch > 1,
        )
        self.files = _list_files(files() if callable(files) else files)
        self.get_sub_epoch_dataset = get_sub_epoch_dataset
        self._num_preloaded = 1 if preload_next_n_sub_epochs is None else preload_next_n_sub_epochs
        if distrib_shard_files and self.num_shards == 1:
            self.num_shards, self.shard_index = int(os.environ.get("WORLD_SIZE", 1)), int(os.environ.get("RANK", 0))
        if len(self.files) < self.partition_epoch * self.num_shards:
            raise ConfigError(
                f"{self} has {len(self.files)} files, too few for partition_epoch={self.partition_epoch} "
                f"and {self.num_shards} shards."
            )
        self._sizes = [_size_of(item) for item in self.files]
        self._open(self.files[:1])
        self._set_keys(keys_of(self.dataset))

    def _files_for_epoch(self, epoch: int) -> list[Any]:
        """The items of ``files`` that this process reads in an epoch."""
        ordering = self._ordering_for_epoch(epoch)
        seed = self._get_random_seed_for_epoch(epoch, ordering.epochs_per_seed)
        if self.num_shards > 1 and self.fixed_random_seed is None:
            # Ranks may have different offsets, but must cut up the same order.
            seed = (seed - self.random_seed_offset) % NUM_SEEDS
        count = len(self.files)
        order = ordering.apply(count, seed, lambda: self._lengths_to_sort_by(ordering, count, None)).tolist()
        bounds = cut_evenly([self._sizes[index] for index in order], self.partition_epoch * self.num_shards)
        part = (epoch - 1) % self.partition_epoch * self.num_shards + self.shard_index
        return [self.files[index] for index in order[bounds[part] : bounds[part + 1]]]

    def _open(self, files: list[Any]) -> None:
        defaults = {"name": self._options.get("name"), "random_seed_offset": self.random_seed_offset}
        self.dataset = init_dataset(self.get_sub_epoch_dataset(files), default_kwargs=defaults)

    def _start_inner(self, seq_list: Tags | None, seq_order: Indices | None) -> None:
        if seq_list is not None or seq_order is not None:
            raise ConfigError(f"{self} cannot follow a given order. Put the MetaDataset inside it, not around it.")
        epoch = self.epoch or 1
        self.dataset.finish_epoch(free_resources=True)
        self._open(self._files_for_epoch(epoch))
        self.dataset.init_seq_order(epoch=(epoch - 1) // self.partition_epoch + 1)
        coming = range(epoch + 1, epoch + 1 + self._num_preloaded)
        copy_in_background([self.get_sub_epoch_dataset(self._files_for_epoch(later)) for later in coming])

    def _can_be_split(self) -> bool:
        return False

    def _is_sharded(self) -> bool:
        return self.num_shards > 1

    def supports_sharding(self) -> bool:
        return True

    def supports_seq_order_sorting(self) -> bool:
        return False

    def set_seq_ordering(self, seq_ordering: str) -> None:
        self.seq_ordering = seq_ordering

    def _corpus_tags(self) -> Strings:
        raise NotImplementedError(f"{self} never opens all its files, so it cannot list its tags.")

    def get_total_num_seqs(self, *, fast: bool = False) -> int:
        raise NotImplementedError(f"{self} never opens all its files, so it cannot count its sequences.")


def cut_evenly(sizes: Sequence[int], num_groups: int) -> list[int]:
    """The bounds of consecutive groups of about equal size, none of them empty.

    The item that fills a group goes to the side that leaves the group nearer its target. The next target is an equal
    share of what comes after that item.
    """
    rest = sum(sizes)
    bounds, filled, target = [0], 0, rest / num_groups
    for index, size in enumerate(sizes):
        rest -= size
        groups_left, is_first = num_groups - len(bounds), bounds[-1] == index
        if not groups_left:
            break
        if len(sizes) - index <= groups_left and not is_first:
            bounds.append(index)
            filled = size
        elif filled + size <= target:
            filled += size
        else:
            stays = is_first or filled + size - target <= target - filled
            bounds.append(index + stays)
            filled, target = 0 if stays else size, rest / groups_left
    return [*bounds, len(sizes)]


def _list_files(files: Sequence[Any] | PathLike) -> list[Any]:
    if not isinstance(files, str | os.PathLike):
        return list(files)
    if suffix_of(files) in (".json", ".py"):
        return [item for _, item in parse_list(read_text(files), files)]
    return [line for _, line in numbered_lines(files) if not line.startswith("#")]


def _size_of(item: Any) -> int:
    if isinstance(item, Mapping | list | tuple):
        return sum(map(_size_of, item.values() if isinstance(item, Mapping) else item))
    path = item.filename if isinstance(item, CachedFile) else item
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"The files of a DistributeFilesDataset must be paths, but one is {path!r}.")
    with reading(path):
        return Path(path).stat().st_size
