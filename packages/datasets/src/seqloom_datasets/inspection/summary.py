"""Statistics of one epoch: how long its sequences are, and how much of its batches is padding."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from seqloom.errors import DataError
from seqloom_datasets.arrays import Array
from seqloom_datasets.base.dataset import Dataset
from seqloom_datasets.batches.batching import Batching, Rules
from seqloom_datasets.batches.planning import Plan
from seqloom_datasets.progress import progress


@dataclass(frozen=True)
class Summary:
    """The lengths of an epoch's sequences, and the batches that they give."""

    lengths: dict[str, Array]
    """Per key with a time axis, in the epoch's order and before filtering."""
    plan: Plan

    @property
    def num_dropped(self) -> int:
        """How many sequences are in no batch."""
        return self.plan.num_seqs - len(np.unique(self.plan.positions))

    def padding(self, key: str) -> float:
        """The share of a key's frames in all batches that is padding."""
        lengths, bounds = self.plan.lengths[key], self.plan.bounds
        padded = (np.maximum.reduceat(lengths, bounds[:-1]) * np.diff(bounds)).sum() if len(lengths) else 0
        return float(1 - lengths.sum() / padded) if padded else 0.0

    def histogram(self, key: str, num_bins: int = 10) -> list[tuple[int, int, int]]:
        """The least length, the greatest length and the number of sequences, for ranges of equal width."""
        lengths = self.lengths[key]
        least, most = int(lengths.min()), int(lengths.max())
        width = (most - least) // num_bins + 1
        counts = np.bincount((lengths - least) // width).tolist()
        return [(least + i * width, min(least + (i + 1) * width - 1, most), count) for i, count in enumerate(counts)]


def summarize(dataset: Dataset, batching: Batching, *, epoch: int = 1, num_workers: int = 0) -> Summary:
    """Go through an epoch. The data is read only if the dataset does not know its lengths."""
    dataset.init_seq_order(epoch=epoch)
    lengths, count = dataset._epoch_lengths(), dataset.num_seqs_if_known()
    if lengths is None or count is None:
        found, count, total = defaultdict(list), 0, count
        for seq in progress(dataset.iter_seqs(num_workers=num_workers), "Reading", total):
            count += 1
            for key, length in seq.lengths.items():
                found[key].append(length)
        lengths = {key: np.array(values) for key, values in found.items()}
    if not count:
        raise DataError(f"{dataset} has no sequences in epoch {epoch}.")
    rules = Rules(batching, lengths.keys(), epoch)
    return Summary(lengths, Plan(lengths, np.arange(count), count, rules, lambda position: f"number {position}"))
