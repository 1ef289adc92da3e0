"""Plots of the scores and rates in learning-rate files."""

import fnmatch
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from seqloom.errors import DataError
from seqloom.libraries import require
from seqloom_engine.rates.file import EpochData
from seqloom_engine.rates.keys import split_key

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

RATE = "learning rate"
_COLUMNS = 3
_SPAN_FOR_LOG = 5


def plot_curves(
    runs: Mapping[str, Mapping[int, EpochData]], patterns: Sequence[str] = ("*",), scale: str = "auto"
) -> "Figure":
    """A panel for each loss and one for the rate, with a colour for each run and a line style for each dataset.

    A single run has a colour for each dataset too.
    """
    require("Plotting", "matplotlib")
    from matplotlib.figure import Figure

    known = sorted({key for epochs in runs.values() for data in epochs.values() for key in data.scores})
    parts = {key: split_key(key) for key in known if any(fnmatch.fnmatchcase(key, pattern) for pattern in patterns)}
    if not parts:
        raise DataError(f"No score matches {' or '.join(patterns)}. The runs have {', '.join(known) or 'none yet'}.")
    panels = [*dict.fromkeys(loss for _, loss in parts.values()), RATE]
    datasets = sorted({dataset for dataset, _ in parts.values()}, key=lambda name: (name == "train", name))

    columns = 2 if len(panels) == 4 else min(len(panels), _COLUMNS)
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(4.5 * columns, 3.5 * rows), layout="constrained")
    axes = {panel: figure.add_subplot(rows, columns, place) for place, panel in enumerate(panels, 1)}
    for number, (run, epochs) in enumerate(runs.items()):
        done = {epoch: data for epoch, data in sorted(epochs.items()) if data.scores}
        for key, (dataset, loss) in parts.items():
            if points := {epoch: data.scores[key] for epoch, data in done.items() if key in data.scores}:
                place = datasets.index(dataset)
                style = ":" if dataset == "train" else ("-", "--", "-.")[place % 3]
                colour, label = (number, f"{run} {dataset}") if len(runs) > 1 else (place, dataset or run)
                axes[loss].plot(list(points), list(points.values()), f"C{colour % 10}.{style}", label=label)
        rates = [data.meta.get("effective_learning_rate") or data.learning_rate or 0 for data in done.values()]
        axes[RATE].plot(list(done), rates, f"C{number % 10}.-" if len(runs) > 1 else "k.-", label=run)
    for panel, axis in axes.items():
        _label(axis, panel, with_legend=panel != RATE or len(runs) > 1)
        if panel != RATE:
            _set_scale(axis, scale)
    return figure


def _label(axis: "Axes", title: str, *, with_legend: bool) -> None:
    """Names are users' text, in which a dollar sign starts no formula and an underscore hides no line."""
    from matplotlib.ticker import MaxNLocator

    axis.set_title(title, parse_math=False)
    axis.set_xlabel("epoch")
    axis.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axis.grid(alpha=0.3)
    if with_legend:
        legend = axis.legend(axis.lines, [str(line.get_label()) for line in axis.lines], fontsize="small")
        for text in legend.get_texts():
            text.set_parse_math(False)


def _set_scale(axis: "Axes", scale: str) -> None:
    """On a linear axis, a loss that falls far is a wall and a floor."""
    from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

    values = [y for line in axis.lines for y in np.ravel(line.get_ydata()) if math.isfinite(y)]
    positive = [y for y in values if y > 0]
    span = max(positive) / min(positive) if positive else 0
    if not (span and scale == "log") and not (scale == "auto" and positive == values and span >= _SPAN_FOR_LOG):
        return
    axis.set_yscale("log", nonpositive="mask")
    steps = (1,) if span > 1000 else (1, 2, 5) if span > 30 else (1, 1.5, 2, 3, 5, 7)
    axis.yaxis.set_major_locator(LogLocator(subs=steps))
    axis.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.yaxis.set_minor_formatter(NullFormatter())
