"""The options that turn sequences into batches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from seqloom_engine.config.schema import REQUIRED, Function, Keys, option

Limit = float | Mapping[str, float | None]

_PLACE = ("epoch", "epoch_continuous", "seq_idx")


@dataclass(frozen=True, kw_only=True)
class ShuffleKeys(Keys):
    """The dict means the same as its number alone."""

    takes_others = True
    buffer_size: int = option(REQUIRED, "The number of batches in the buffer.", minimum=0)


@dataclass(frozen=True, kw_only=True)
class BatchOptions:
    """Batches

    A config needs `batch_size` or another limit on its batches. A limit on lengths or frames is a number for all keys
    of the dataset, or a dict by key; None, 0 or less mean none. A function is asked at each batch's first sequence.
    """

    batch_size: Limit | Function | None = option(
        None, "The most frames in a batch, with the padding. A longer sequence is a batch of its own.", arguments=_PLACE
    )
    batch_size_train: Limit | Function | None = option(None, "Replaces `batch_size` in training.", arguments=_PLACE)
    batch_size_dev: Limit | Function | None = option(
        None, "Replaces `batch_size` in evaluation and forwarding.", arguments=_PLACE
    )
    packed_batch_size: Limit | Function | None = option(
        None, "The most frames in a batch, without the padding. It holds besides `batch_size`.", arguments=_PLACE
    )
    max_seqs: float | Function | None = option(None, "The most sequences in a batch.", arguments=_PLACE)
    max_seq_length: Limit | None = option(None, "Drop longer sequences, in evaluation too.")
    min_seq_length: Limit | None = option(None, "Drop shorter sequences, in evaluation too.")
    allow_skipping_seqs_in_forward: bool = option(
        False, "Let `max_seq_length` and `min_seq_length` hold in forwarding, which else refuses them."
    )
    chunking: Any = option(
        None,
        "Cut sequences into windows. The size and the step may be dicts by key.",
        accepts='`size`, `(size, step)` or `"size:step"`',
    )
    min_chunk_size: Limit = option(0, "Drop the windows of `chunking` that are shorter.")
    batch_buckets: Sequence[Any] | None = option(
        None,
        "For training, pairs of (longest length, sequences per batch). Each batch is of one bucket, and what fits in "
        "none is dropped.",
    )
    batch_bucket_key: str = option("data", "The key whose length picks the bucket.")
    online_shuffle_batches: int | ShuffleKeys | None = option(
        None, "Shuffle the training batches through a buffer of this size.", minimum=0
    )
    batching_by_dataset: Mapping[str, Mapping[str, Any]] | None = option(
        None,
        'For `"train"`, the name of an evaluation set or `"forward"`, a dict of fields of [`Batching`](datasets.md). '
        "They replace the other options on batches.",
    )
