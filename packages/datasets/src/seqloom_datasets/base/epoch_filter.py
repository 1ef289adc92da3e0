"""Curriculum learning: only the short sequences in early epochs."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from seqloom.errors import ConfigError
from seqloom_datasets.arrays import Array


class EpochWiseFilter:
    """``{(first, last): {"max_mean_len": m}}`` keeps, in those epochs, the shortest sequences up to a mean length of m.

    Both epochs are included, and None leaves that side open.
    """

    def __init__(
        self, epochs_opts: "Mapping[tuple[int | None, int | None], Mapping[str, Any]] | EpochWiseFilter | None"
    ):
        given = epochs_opts.epochs_opts if isinstance(epochs_opts, EpochWiseFilter) else epochs_opts or {}
        if not isinstance(given, Mapping) or not all(map(_is_entry, given.items())):
            raise ConfigError(f"epoch_wise_filter must be like {{(1, 5): {{'max_mean_len': 200}}}}, not {given!r:.80}.")
        self.epochs_opts: dict[tuple[int | None, int | None], Mapping[str, Any]] = dict(given)
        for options in given.values():
            if unknown := options.keys() - {"max_mean_len", "use_new_filter"}:
                raise ConfigError(f"epoch_wise_filter knows the option 'max_mean_len', but not {min(unknown)!r}.")

    def _apply(self, epoch: int | None, order: Array, lengths: Array) -> Array:
        """What is left of an order, given the length for each corpus index."""
        for (first, last), options in self.epochs_opts.items():
            is_active = (first or 1) <= (epoch or 1) <= (math.inf if last in (None, -1) else last or 0)
            if is_active and (limit := options.get("max_mean_len")):
                by_length = np.argsort(lengths[order], kind="stable")
                means = np.cumsum(lengths[order][by_length]) / np.arange(1, len(order) + 1)
                order = order[np.sort(by_length[: means.searchsorted(limit) + 1])]
        return order


def _is_entry(entry: object) -> bool:
    match entry:
        case ((_, _), Mapping()):
            return True
    return False
