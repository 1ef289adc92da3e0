"""Deciding which old checkpoints can go."""

import math
from pathlib import Path

from seqloom_engine.config.options.checkpoints import CleanupKeys
from seqloom_engine.rates.history import History
from seqloom_engine.storage.model_files import ModelFiles


def expendable_files(keys: CleanupKeys, files: ModelFiles, history: History, latest: int | None = None) -> list[Path]:
    """Of the epochs up to ``latest``, the files of all but the last, the best by every score, and the milestones."""
    epochs = [e for e in files.epochs() if files.weights(e).exists() and (latest is None or e <= latest)]
    if len(epochs) <= max(keys.keep_last_n, keys.keep_best_n):
        return []
    keep = {*epochs[-keys.keep_last_n :], *(_milestones(epochs[-1]) if keys.keep is None else keys.keep)}
    scores = {epoch: history.get_epoch_error_dict(epoch) for epoch in epochs}
    if keys.keep_best_n:  # Without its scores, there is no telling whether a trained epoch is among the best.
        keep.update(epoch for epoch in epochs if epoch > 0 and not scores[epoch])
    for key in {key for of_epoch in scores.values() for key in of_epoch}:
        ranked = sorted((s[key], epoch) for epoch, s in scores.items() if not math.isnan(s.get(key, math.nan)))
        if ranked and ranked[0][0] != ranked[-1][0]:
            keep.update(epoch for _, epoch in ranked[: keys.keep_best_n])
    return [path for epoch in epochs if epoch not in keep for path in files.existing(epoch)]


def _milestones(latest: int) -> set[int]:
    """Evenly spaced epochs, which thin out as the run grows, and a doubling series for the early ones."""
    spacings = ((10, 4, 5), (50, 20, 5), (100, 40, 10), (latest, 80 << (latest // 240).bit_length(), 20))
    every, first = next((every, first) for limit, every, first in spacings if latest <= limit)
    return {*range(every, latest + 1, every), *(first << doublings for doublings in range(latest.bit_length()))}
