"""Sequence orderings, as arrays of corpus indices."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from seqloom.errors import ConfigError, did_you_mean
from seqloom_datasets.arrays import Array

_BINNED = ("laplace", "sort_bin_shuffle", "sort_bin_shuffle_x2")
_ARGUMENTS = {
    **dict.fromkeys(("default", "reverse", "sorted", "sorted_reverse"), 0),
    **dict.fromkeys(("random", "random_sample", "default_every_n"), 1),
    **dict.fromkeys(_BINNED, 2),
}
"""The most arguments that each mode takes."""


@dataclass(frozen=True)
class Ordering:
    """A parsed ``seq_ordering``."""

    mode: str
    count: int = 2
    """The number of bins, or the m of ``default_every_n``."""
    count_is_bin_size: bool = False
    epochs_per_seed: int = 1

    @classmethod
    def parse(cls, text: str) -> "Ordering":
        """Read a string such as ``"random"`` or ``"laplace:.1000"``."""
        mode, *arguments = str(text).split(":")
        if mode not in _ARGUMENTS:
            raise ConfigError(
                f"seq_ordering {text!r} is unknown.{did_you_mean(mode, _ARGUMENTS)} Known are: {', '.join(_ARGUMENTS)}."
            )
        is_bin_size = mode in _BINNED and bool(arguments) and arguments[0].startswith(".")
        if is_bin_size:
            arguments[0] = arguments[0][1:]
        least = int(mode == "default_every_n")
        if not least <= len(arguments) <= _ARGUMENTS[mode] or not all(a.isdecimal() and int(a) for a in arguments):
            raise ConfigError(
                f"seq_ordering {text!r} is malformed. The forms with numbers, which must be positive, are "
                "random:EPOCHS, laplace:BINS, laplace:.SEQS_PER_BIN, laplace:BINS:EPOCHS and default_every_n:N."
            )
        names = ("epochs_per_seed",) if mode.startswith("random") else ("count", "epochs_per_seed")
        return cls(mode, count_is_bin_size=is_bin_size, **dict(zip(names, map(int, arguments), strict=False)))

    @property
    def is_binned(self) -> bool:
        """Whether it sorts within bins."""
        return self.mode in _BINNED

    @property
    def needs_lengths(self) -> bool:
        """Whether it sorts."""
        return self.is_binned or self.mode in ("sorted", "sorted_reverse")

    def apply(self, num_seqs: int, seed: int, get_lengths: Callable[[], Array]) -> Array:
        """The order of a full epoch. All sorts are stable."""
        rng = np.random.RandomState(seed)
        match self.mode:
            case "default":
                return np.arange(num_seqs)
            case "reverse":
                return np.arange(num_seqs)[::-1]
            case "default_every_n":
                return np.arange(num_seqs - num_seqs % self.count).reshape(self.count, -1).T.ravel()
            case "random":
                return rng.permutation(num_seqs)
            case "random_sample":
                return rng.randint(0, max(num_seqs, 1), size=num_seqs)
            case "sorted" | "sorted_reverse":
                return _argsort(get_lengths(), descending=self.mode == "sorted_reverse")
        return self._binned(rng.permutation(num_seqs), get_lengths(), rng)

    def _binned(self, order: Array, lengths: Array, rng: np.random.RandomState) -> Array:
        num_bins = max(len(order) // self.count, 2) if self.count_is_bin_size else self.count
        bounds = [index * len(order) // num_bins for index in range(num_bins + 1)]
        if self.mode == "laplace":
            for index, (start, end) in enumerate(itertools.pairwise(bounds)):
                part = order[start:end]
                part[:] = part[_argsort(lengths[part], descending=index % 2 == 1)]
            return order
        order = order[_argsort(lengths[order])]
        bins = [order[bounds[index] : bounds[index + 1]] for index in rng.permutation(num_bins)]
        if self.mode == "sort_bin_shuffle_x2":
            for part in bins:
                rng.shuffle(part)
        return np.concatenate(bins)


def partition(order: Array, num_parts: int, part: int) -> Array:
    """One of ``num_parts`` consecutive parts. The first ones are one longer where the size does not divide."""
    size, longer = divmod(len(order), num_parts)
    start = part * size + min(part, longer)
    return order if num_parts == 1 else order[start : start + size + (part < longer)].copy()


def _argsort(lengths: Array, descending: bool = False) -> Array:
    if len(lengths) and lengths.dtype.kind in "iu":
        # NumPy sorts 16-bit keys by radix, in linear time.
        lengths = lengths.astype(np.int16 if lengths.min() >= 0 and lengths.max() < 2**15 else np.int64)
    return np.argsort(-lengths if descending else lengths, kind="stable")
