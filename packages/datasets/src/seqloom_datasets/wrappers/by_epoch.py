"""Datasets that change what an epoch is."""

from collections.abc import Callable, Generator
from typing import Any

from seqloom.errors import ConfigError
from seqloom_datasets.base.dataset import Indices, Tags
from seqloom_datasets.base.seq import DatasetSeq
from seqloom_datasets.options import check_count
from seqloom_datasets.wrappers.base import WrapperDataset


class VariableDataset(WrapperDataset):
    """In each epoch, the dataset that ``get_dataset(epoch=...)`` describes.

    The last ``dataset_lru_cache_size`` datasets are kept, and used again for an equal description.
    """

    def __init__(
        self,
        *,
        get_dataset: Callable[..., Any],
        dataset_lru_cache_size: int = 1,
        always_same_tags: bool = False,
        **kwargs: Any,
    ):
        super().__init__(**kwargs)
        self._get_dataset = get_dataset
        self._cache_size = check_count(self, "dataset_lru_cache_size", dataset_lru_cache_size or 1)
        self._wrap(spec := self._get_dataset(epoch=1))
        self._recent = [(spec, self.dataset)]

    def _start_inner(self, seq_list: Tags | None, seq_order: Indices | None) -> None:
        spec = self._get_dataset(epoch=self.epoch or 1)
        place = next((place for place, (known, _) in enumerate(self._recent) if _are_equal(known, spec)), None)
        if place is None:
            self.dataset = self._build(spec)
        else:
            _, self.dataset = self._recent.pop(place)
        self._recent = [*self._recent, (spec, self.dataset)][-self._cache_size :]
        super()._start_inner(seq_list, seq_order)


class MultiEpochDataset(WrapperDataset):
    """Each epoch is ``multi_epoch`` epochs of ``dataset`` in a row."""

    def __init__(self, *, dataset: Any, multi_epoch: int, **kwargs: Any):
        super().__init__(**kwargs)
        self.multi_epoch = check_count(self, "multi_epoch", multi_epoch)
        self._wrap(dataset)

    def _start_inner(self, seq_list: Tags | None, seq_order: Indices | None) -> None:
        if seq_list is not None or seq_order is not None:
            raise ConfigError(f"{self} cannot follow a given order, so it cannot be a part of a MetaDataset.")

    def _can_jump(self) -> bool:
        return False

    def _can_be_split(self) -> bool:
        return False

    def have_corpus_seq_idx(self) -> bool:
        return False

    @property
    def num_seqs(self) -> int:
        return super(WrapperDataset, self).num_seqs

    def _iterate(self, num_workers: int) -> Generator[DatasetSeq, None, None]:
        for done in range(self.multi_epoch):
            self.dataset.init_seq_order(epoch=((self.epoch or 1) - 1) * self.multi_epoch + done + 1)
            for seq in self.dataset.iter_seqs(num_workers=num_workers):
                if seq.complete_frac is not None:
                    seq.complete_frac = (done + seq.complete_frac) / self.multi_epoch
                yield seq


def _are_equal(first: Any, second: Any) -> bool:
    try:
        return bool(first == second)
    except ValueError:  # They hold arrays.
        return False
