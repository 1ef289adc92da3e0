"""One sequence of a dataset."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from seqloom_datasets.arrays import Array, by_key
from seqloom_datasets.base.numbers_dict import NumbersDict


class DatasetSeq:
    """The arrays of a sequence by key, each with time on axis 0.

    A bare array as ``features`` becomes the key ``data``, and one as ``targets`` the key ``classes``.
    """

    def __init__(
        self,
        seq_idx: int,
        features: Mapping[str, Any] | Array,
        targets: Mapping[str, Any] | Array | None = None,
        seq_tag: str | None = None,
        complete_frac: float | None = None,
    ):
        arrays = {"data": features} if isinstance(features, np.ndarray) else by_key(features)
        if targets is not None:
            arrays = {**arrays, **({"classes": targets} if isinstance(targets, np.ndarray) else targets)}
        self.seq_idx = seq_idx
        """The position in the epoch."""
        self.features: dict[str, Array] = {key: np.asarray(value) for key, value in arrays.items()}
        """The arrays of all keys, the targets included."""
        self.seq_tag = f"seq-{seq_idx}" if seq_tag is None else seq_tag
        """The name of the sequence."""
        self.complete_frac = complete_frac
        """The share of the epoch that is done after this sequence, if that is known."""

    def __repr__(self) -> str:
        shapes = ", ".join(f"{key}={value.dtype}{list(value.shape)}" for key, value in self.features.items())
        return f"DatasetSeq({self.seq_idx}, {self.seq_tag!r}, {shapes})"

    @property
    def lengths(self) -> dict[str, int]:
        """The lengths of the keys that are not scalars."""
        return {key: len(value) for key, value in self.features.items() if value.ndim}

    @property
    def num_frames(self) -> NumbersDict:
        """The same, with arithmetic."""
        return NumbersDict(self.lengths)

    def get_data(self, key: str) -> Array:
        """The array of a key."""
        return self.features[key]

    def get_data_keys(self) -> set[str]:
        """All keys."""
        return set(self.features)
