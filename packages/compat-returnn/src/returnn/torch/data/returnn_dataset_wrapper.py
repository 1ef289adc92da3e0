"""A dataset as a PyTorch data pipe."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from torch.utils.data import IterDataPipe, get_worker_info

from seqloom_datasets import Dataset

__all__ = ["ReturnnDatasetIterDataPipe", "ReturnnDatasetResetMpSharedEpochCallback"]

Item = dict[str, Any]


class ReturnnDatasetResetMpSharedEpochCallback:
    """Starts the epoch that a ``multiprocessing.Value`` holds, so that loader workers follow their parent."""

    def __init__(self, dataset: Dataset, epoch_mp_shared: Any):
        self.dataset, self.epoch_mp_shared = dataset, epoch_mp_shared

    def __call__(self) -> None:
        self.dataset.init_seq_order(epoch=self.epoch_mp_shared.value or None)


class ReturnnDatasetIterDataPipe(IterDataPipe[Item]):
    """Yields each sequence's arrays, with ``seq_tag``, ``seq_idx``, ``epoch``, ``num_seqs`` and ``complete_frac``.

    Each iteration begins with ``reset_callback``, or else with the next epoch. Loader workers share out the sequences,
    unless ``shard_workers`` is false. What is unknown is given as -1.
    """

    def __init__(
        self,
        returnn_dataset: Dataset,
        *,
        reset_callback: Callable[[], None] | None = None,
        shard_workers: bool | None = None,
    ):
        self._dataset, self._reset_callback = returnn_dataset, reset_callback
        self._shards_workers, self._epoch = shard_workers is not False, 0

    def reset(self) -> None:
        """PyTorch calls this before each iteration."""
        if self._reset_callback:
            self._reset_callback()
        else:
            self._epoch += 1
            self._dataset.init_seq_order(epoch=self._epoch)

    def __iter__(self) -> Iterator[Item]:
        worker = get_worker_info() if self._shards_workers else None
        num_seqs = self._dataset.num_seqs_if_known() or -1
        start, step = (worker.id, worker.num_workers) if worker else (0, 1)
        for seq in self._dataset.iter_seqs(start=start, step=step):
            about = {"seq_tag": seq.seq_tag, "seq_idx": seq.seq_idx, "epoch": self._dataset.epoch, "num_seqs": num_seqs}
            done = np.array(-1 if seq.complete_frac is None else seq.complete_frac, np.float32)
            yield seq.features | {key: np.array(value) for key, value in about.items()} | {"complete_frac": done}
