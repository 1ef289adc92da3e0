"""Deciding which old checkpoints can go."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from seqloom.errors import ConfigError
from seqloom_engine.config.options import check_choice
from seqloom_engine.rates.history import History
from seqloom_engine.storage.model_files import ModelFiles


class Cleanup:
    """The option ``cleanup_old_models``: keep the last, the best by every score, and some milestones."""

    def __init__(self, setting: bool | Mapping[str, Any]):
        options = setting if isinstance(setting, Mapping) else {}
        for key in options:
            check_choice("A key of cleanup_old_models", key, ("keep_last_n", "keep_best_n", "keep"))
        self._last: int = options.get("keep_last_n", 2)
        self._best: int = options.get("keep_best_n", 4)
        self._milestones = options.get("keep")
        if self._last < 1:
            raise ConfigError("cleanup_old_models needs keep_last_n of at least 1, or training could not resume.")

    def expendable(self, files: ModelFiles, history: History, latest: int | None = None) -> list[Path]:
        """The files to remove, among those of the epochs up to ``latest``."""
        epochs = [e for e in files.epochs() if files.weights(e).exists() and (latest is None or e <= latest)]
        if len(epochs) <= max(self._last, self._best):
            return []
        keep = {*epochs[-self._last :], *(_milestones(epochs[-1]) if self._milestones is None else self._milestones)}
        scores = {epoch: history.get_epoch_error_dict(epoch) for epoch in epochs}
        if self._best:  # Without its scores, there is no telling whether a trained epoch is among the best.
            keep.update(epoch for epoch in epochs if epoch > 0 and not scores[epoch])
        for key in {key for of_epoch in scores.values() for key in of_epoch}:
            # NaN is unequal to itself, and is never among the best.
            ranked = sorted((s[key], epoch) for epoch, s in scores.items() if key in s and s[key] == s[key])
            if ranked and ranked[0][0] != ranked[-1][0]:
                keep.update(epoch for _, epoch in ranked[: self._best])
        return [path for epoch in epochs if epoch not in keep for path in files.existing(epoch)]


def _milestones(latest: int) -> set[int]:
    """Evenly spaced epochs, which thin out as the run grows, and a doubling series for the early ones."""
    spacings = ((10, 4, 5), (50, 20, 5), (100, 40, 10), (latest, 80 << (latest // 240).bit_length(), 20))
    every, first = next((every, first) for limit, every, first in spacings if latest <= limit)
    return {*range(every, latest + 1, every), *(first << doublings for doublings in range(latest.bit_length()))}
