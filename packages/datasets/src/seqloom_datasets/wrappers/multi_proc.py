"""Loading a dataset in worker processes."""

import functools
from collections.abc import Generator, Iterator
from typing import Any

from seqloom.errors import ConfigError
from seqloom_datasets.base.seq import DatasetSeq
from seqloom_datasets.options import check_count
from seqloom_datasets.workers import in_workers
from seqloom_datasets.wrappers.base import WrapperDataset


class MultiProcDataset(WrapperDataset):
    """The sequences of ``dataset``, in its order, read by ``num_workers`` processes.

    A dataset without random access is shared out through ``init_seq_order(seq_order=...)``, if it can tell its order
    and that changes nothing. Otherwise one process runs it, for which the others read where they can. ``buffer_size``
    is how many sequences a worker then reads ahead.
    """

    def __init__(
        self,
        dataset: Any,
        num_workers: int,
        buffer_size: int,
        sharding_method: str = "seq_order",
        _meta_info_cache: None = None,
        **kwargs: Any,
    ):
        super().__init__(**kwargs)
        if sharding_method not in ("seq_order", "dedicated"):
            raise ConfigError(f"sharding_method must be 'seq_order' or 'dedicated', not {sharding_method!r}.")
        self.num_workers = check_count(self, "num_workers", num_workers, least=0)
        self.buffer_size = check_count(self, "buffer_size", buffer_size)
        self._wrap(dataset)

    def _requested_workers(self) -> int:
        return self.num_workers

    def _can_jump(self) -> bool:
        """No, so that ``load_seqs`` and ``get_data`` are served by the workers."""
        return False

    def _has_random_access(self) -> bool:
        return not self._customized and self.dataset._has_random_access()

    def _read_seq_at(self, seq_idx: int) -> DatasetSeq:
        """With random access, the caller is one of the workers that were requested."""
        return self.dataset._read_seq_at(seq_idx) if self._has_random_access() else super()._read_seq_at(seq_idx)

    def _iterate(self, num_workers: int) -> Generator[DatasetSeq, None, None]:
        if self.dataset._has_random_access():
            return self.dataset.iter_seqs(num_workers=num_workers)
        run = functools.partial(in_workers, prefetch=self.buffer_size, epoch=self.epoch)
        if not (order := self._order_to_split()):
            return run(lambda *_: self.dataset.iter_seqs(num_workers=num_workers), min(self.num_workers, 1))

        def read_share(worker: int, count: int) -> Iterator[DatasetSeq]:
            self.dataset.init_seq_order(epoch=self.epoch, seq_order=order[worker::count])
            for seq in self.dataset.iter_seqs():
                seq.complete_frac = (seq.seq_idx * count + worker + 1) / len(order)
                yield seq

        # Not the loader's number of workers: the dataset's results may depend on it, if it has one random generator.
        return run(read_share, min(self.num_workers, len(order)))

    def _order_to_split(self) -> list[int] | None:
        try:
            return list(self.dataset.get_current_seq_order()) if self.dataset._can_be_split() else None
        except NotImplementedError:
            return None
