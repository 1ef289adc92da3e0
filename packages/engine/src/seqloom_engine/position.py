"""Where a run stands. It is plain data, so a snapshot can hold it as JSON."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from seqloom.training import Feed, Scores

TRAIN = "train"


@dataclass
class Totals:
    """Sums over batches."""

    scores: dict[str, tuple[str, float, float]] = field(default_factory=dict)
    """By name: the kind, the sum and the normaliser."""
    frames: dict[str, tuple[int, int]] = field(default_factory=dict)
    """By input: the real frames, and the frames with padding."""
    num_seqs: int = 0

    def add_score(self, name: str, kind: str, total: float, count: float) -> None:
        _, old_total, old_count = self.scores.get(name, (kind, 0.0, 0.0))
        self.scores[name] = kind, old_total + total, old_count + count

    def add_frames(self, key: str, real: int, padded: int) -> None:
        old_real, old_padded = self.frames.get(key, (0, 0))
        self.frames[key] = old_real + real, old_padded + padded

    def add(self, other: "Totals") -> None:
        for name, score in other.scores.items():
            self.add_score(name, *score)
        for key, frames in other.frames.items():
            self.add_frames(key, *frames)
        self.num_seqs += other.num_seqs

    @classmethod
    def of_batch(cls, feed: Feed, parts: Iterable[Scores] = ()) -> "Totals":
        """The totals of one batch, which may have been computed in parts. A filler counts for nothing."""
        totals = cls()
        if not feed.filler:
            totals.num_seqs = len(feed)
            for key, lengths in feed.lengths.items():
                totals.add_frames(key, int(lengths.sum()), len(feed) * feed.data[key].shape[1])
            for scores in parts:
                for score in scores:
                    totals.add_score(*score)
        return totals

    def means(self, *, with_exp: bool = False) -> dict[str, float]:
        """Sum over normaliser for each score, and on request the exponential of each loss as ``NAME:exp``."""
        means = {}
        for name, (kind, total, count) in self.scores.items():
            if kind != "tally" and count:
                means[name] = total / count
                if with_exp and kind == "loss":
                    means[f"{name}:exp"] = math.inf if means[name] > 700 else math.exp(means[name])
        return means


@dataclass
class Pass:
    """How far one rank has come through one dataset."""

    dataset: str
    cursor: tuple[int, ...] = (0,)
    """Where the loader goes on."""
    num_steps: int = 0
    complete_frac: float | None = 0.0
    """The share of the data that the whole group has done, if known."""
    totals: Totals = field(default_factory=Totals)
    seconds: float = 0.0
    seconds_waiting: float = 0.0


@dataclass
class Position:
    epoch: int = 1
    step: int = 0
    """The number of training batches so far, over all epochs."""
    current: Pass = field(default_factory=lambda: Pass(TRAIN))
    pending_batches: int = 0
    """The batches whose gradients wait for the next update."""
    invalid_updates: int = 0
    """The updates in a row that were skipped."""
    learning_rate: float | None = None
    first_rate: float | None = None
    """The learning rate at the start of the epoch."""

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Position":
        current = content["current"] | {"totals": Totals(**content["current"]["totals"])}
        return replace(cls(**content), current=Pass(**current))

    @property
    def epoch_continuous(self) -> float | None:
        done = self.current.complete_frac
        return None if done is None else self.epoch - 1 + done
