"""What a training or evaluation step gives back, and the objective that it minimises."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import seqloom as sl

Kind = Literal["loss", "error", "tally"]


@dataclass(frozen=True)
class Scores:
    """The sum and the normaliser of each loss of a step.

    ``arrays`` holds them in a flat list, so a trainer that traces can return that list from the traced function and put
    each call's values back with :meth:`with_arrays`. The engine expects values that ``float`` takes without waiting.
    """

    kinds: Mapping[str, Kind]
    """Each name is a "loss", an "error", or a "tally": a count of things that deserve a warning."""
    arrays: Sequence[Any]
    """Two scalars for each name: raw arrays or Python numbers."""

    @classmethod
    def capture(cls, ctx: sl.RunCtx) -> "Scores":
        """The scores that a step has marked."""
        kinds: dict[str, Kind] = {}
        arrays = []
        for name, loss in ctx.losses.items():
            kinds[name] = "error" if loss.as_error else "loss"
            arrays += [loss.get_summed_loss().raw_tensor, normaliser(loss)]
        for name, count in ctx._tallies.items():
            kinds[name] = "tally"
            arrays += [count.raw_tensor, 1]
        return cls(kinds, arrays)

    def with_arrays(self, arrays: Sequence[Any]) -> "Scores":
        """The same scores with other values."""
        return replace(self, arrays=arrays)

    def counts(self) -> dict[str, Any]:
        """The normaliser of each name."""
        return dict(zip(self.kinds, self.arrays[1::2], strict=True))

    def __iter__(self) -> Iterator[tuple[str, Kind, float, float]]:
        """Name, kind, sum and normaliser."""
        for (name, kind), total, count in zip(self.kinds.items(), self.arrays[::2], self.arrays[1::2], strict=True):
            yield name, kind, float(total), float(count)


def normaliser(loss: sl.Loss) -> Any:
    """What the sum of ``loss`` is divided by: a raw scalar or a Python number."""
    count = loss.get_inv_norm_factor()
    return count.raw_tensor if isinstance(count, sl.Tensor) else count


def objective(ctx: sl.RunCtx, counts: Mapping[str, Any] | None = None) -> Any:
    """The raw scalar to differentiate.

    If the step saw only a part of the batch, ``counts`` has the whole batch's normalisers, as Python numbers or raw
    scalars. The parts' objectives then add up to that of the whole.
    """
    if counts is not None:
        ctx = copy.copy(ctx)
        ctx.losses = {
            name: replace(loss, loss=loss.get_summed_loss(), custom_inv_norm_factor=_as_factor(counts[name]))
            for name, loss in ctx.losses.items()
        }
    return ctx.total_loss().raw_tensor


def _as_factor(count: Any) -> Any:
    return count if isinstance(count, int | float) else sl.convert_to_tensor(count, dims=[])
