"""Batching as PyTorch data pipes, by the rules of seqloom_datasets."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, IterDataPipe

from returnn.torch.data.returnn_dataset_wrapper import Item
from returnn.util.basic import NumbersDict
from seqloom.errors import ArgumentError
from seqloom_datasets import Batching, collate
from seqloom_datasets.batches.batching import Rules
from seqloom_datasets.batches.planning import Piece, group

__all__ = ["BatchingIterDataPipe", "collate_batch", "create_data_loader_from_batches"]

_OF_THE_BATCH = ("epoch", "num_seqs", "complete_frac")
_WIDER = {"uint16": np.int32, "uint32": np.int64}


class BatchingIterDataPipe(IterDataPipe[list[Item]]):
    """Groups items into lists of at most ``max_seqs`` items and ``batch_size`` padded frames.

    ``packed_batch_size`` limits the frames without the padding.
    """

    def __init__(
        self,
        dataset: Iterable[Item],
        batch_size: Any = 1,
        max_seqs: Any = None,
        packed_batch_size: Any = None,
        packed_batch_cost: None = None,
    ):
        if packed_batch_cost is not None:
            raise ArgumentError("packed_batch_cost is not supported. packed_batch_size alone counts the real frames.")
        padded, real = (
            size.dict or size.value if isinstance(size, NumbersDict) else size
            for size in (batch_size, packed_batch_size)
        )
        self._dataset, self._batching = dataset, Batching(batch_size=padded, packed_batch_size=real, max_seqs=max_seqs)

    def __iter__(self) -> Iterator[list[Item]]:
        pieces = itertools.starmap(_as_piece, enumerate(self._dataset))
        if first := next(pieces, None):
            rules = Rules(self._batching, first.lengths.keys(), int(first.content.get("epoch") or 1))
            for batch in group(itertools.chain([first], pieces), rules):
                yield [piece.content for piece in batch]


def _as_piece(position: int, item: Item) -> Piece[Item]:
    done = float(item.get("complete_frac", -1))
    lengths = {key: len(value) for key, value in item.items() if np.ndim(value)}
    return Piece(int(item.get("seq_idx", position)), 0, lengths, done if done >= 0 else None, item)


def collate_batch(batch: Sequence[Item], *, packing: None = None) -> dict[str, Any]:
    """Pad items into torch tensors, with each key's lengths as ``KEY:seq_len``. Strings stay in NumPy arrays."""
    if packing:
        raise ArgumentError("collate_batch always pads: seqloom's models drop the padding themselves.")
    seqs = [{key: np.asarray(value) for key, value in item.items() if key not in _OF_THE_BATCH} for item in batch]
    padded = collate(seqs, [str(item.get("seq_tag", row)) for row, item in enumerate(batch)])
    arrays = padded.data | {f"{key}:seq_len": lengths for key, lengths in padded.lengths.items()}
    return {key: _to_torch(array) for key, array in arrays.items()} | {
        key: np.array(max(item[key] for item in batch)) for key in _OF_THE_BATCH if key in batch[0]
    }


def _to_torch(array: Any) -> Any:
    if array.dtype.kind in "OSU":
        return array
    return torch.from_numpy(array.astype(_WIDER.get(array.dtype.name, array.dtype), copy=False))


def create_data_loader_from_batches(
    batches_dataset: IterDataPipe[list[Item]], loader_opts: Mapping[str, Any] | None = None
) -> DataLoader[Any]:
    """A ``DataLoader`` that applies :func:`collate_batch`. By default it has one worker, which outlives the epoch."""
    options = {"num_workers": 1, **(loader_opts or {})}
    options.setdefault("persistent_workers", options["num_workers"] > 0)
    return DataLoader(batches_dataset, batch_size=None, collate_fn=collate_batch, **options)
