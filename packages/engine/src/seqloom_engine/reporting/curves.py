"""Plots of the scores and rates in learning-rate files."""

import fnmatch
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from seqloom.errors import DataError
from seqloom_engine.extras import require
from seqloom_engine.rates.file import EpochData

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RATE = "learning rate"
_COLUMNS = 3


def plot_curves(runs: Mapping[str, Mapping[int, EpochData]], patterns: Sequence[str] = ("*",)) -> "Figure":
    """A panel for each loss and one for the rate, with a colour for each run and a line style for each dataset."""
    require("matplotlib", "plot", "Plotting")
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    known = sorted({key for epochs in runs.values() for data in epochs.values() for key in data.scores})
    keys = [key for key in known if any(fnmatch.fnmatchcase(key, pattern) for pattern in patterns)]
    if not keys:
        raise DataError(f"No score matches {' or '.join(patterns)}. The runs have {', '.join(known) or 'none yet'}.")
    parts = {key: key.partition("_loss_")[::2] if "_loss_" in key else ("", key) for key in keys}
    panels = [*dict.fromkeys(loss for _, loss in parts.values()), RATE]
    datasets = sorted({dataset for dataset, _ in parts.values()}, key=lambda name: (name == "train", name))

    columns = min(len(panels), _COLUMNS)
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(4.5 * columns, 3.5 * rows), layout="constrained")
    axes = {panel: figure.add_subplot(rows, columns, place) for place, panel in enumerate(panels, 1)}
    for number, (run, epochs) in enumerate(runs.items()):
        done = {epoch: data for epoch, data in sorted(epochs.items()) if data.scores}
        for key, (dataset, loss) in parts.items():
            if points := {epoch: data.scores[key] for epoch, data in done.items() if key in data.scores}:
                style = ":" if dataset == "train" else ("-", "--", "-.")[datasets.index(dataset) % 3]
                label = f"{run} {dataset}" if len(runs) > 1 else dataset or run
                axes[loss].plot(list(points), list(points.values()), f"C{number % 10}.{style}", label=label)
        rates = [data.meta.get("effective_learning_rate") or data.learning_rate or 0 for data in done.values()]
        axes[RATE].plot(list(done), rates, f"C{number % 10}.-", label=run)
    for panel, axis in axes.items():
        axis.set_title(panel, parse_math=False)
        axis.set_xlabel("epoch")
        axis.xaxis.set_major_locator(MaxNLocator(integer=True))
        axis.grid(alpha=0.3)
        for text in axis.legend(
            axis.lines, [str(line.get_label()) for line in axis.lines], fontsize="small"
        ).get_texts():
            text.set_parse_math(False)
    return figure
