"""The keys under which the learning-rate file has its scores, such as ``dev_loss_ce`` and ``dev_score``."""

import re
from collections.abc import Mapping

from seqloom_engine.config.options import Options


def score_prefixes(options: Options, dataset_name: str) -> tuple[str, ...]:
    """How the keys of a dataset's scores begin."""
    return tuple(f"{dataset_name}_{beginning}" for beginning in options.recorded_scores or ("loss_",))


def keyed_scores(options: Options, dataset_name: str, scores: Mapping[str, float]) -> dict[str, float]:
    """Those of a dataset's scores that are recorded, under their keys."""
    head = f"{dataset_name}_" if options.recorded_scores else f"{dataset_name}_loss_"
    keyed = {head + name: value for name, value in scores.items()}
    return {key: value for key, value in keyed.items() if key.startswith(score_prefixes(options, dataset_name))}


def split_key(key: str) -> tuple[str, str]:
    """The dataset and the score's name, for a reader who lacks the config. The dataset is "" if that is unclear."""
    match = re.fullmatch(r"(.+?)_(?:loss_|(?=score|error))(.+)", key)
    return (match[1], match[2]) if match else ("", key)
