"""A step's arguments by name, and the flat order in which a trace takes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import torch

import seqloom as sl
from seqloom_torch.training.compiling.tracer import Inputs


@dataclass(frozen=True)
class Arguments:
    """Real arrays, or their stand-ins."""

    templates: sl.TensorDict
    counters: Sequence[torch.Tensor]
    """The batch size, the epoch and the step."""
    lengths: Mapping[str, torch.Tensor]
    data: Mapping[str, torch.Tensor]
    numbers: Sequence[torch.Tensor]
    """Scalars that change from call to call, such as the loss scale."""
    arrays: Sequence[torch.Tensor]
    """The model's parameters and buffers."""

    def _sizes(self) -> dict[sl.Dim, int]:
        return {
            dim: size
            for key, x in self.data.items()
            for dim, size in zip(self.templates[key].dims, x.shape, strict=True)
            if dim.dimension is None
        }

    def flat(self) -> Inputs:
        on_host = [*self.counters, *self.lengths.values()]
        return Inputs(list(self._sizes().values()), on_host, [*self.data.values(), *self.numbers, *self.arrays])

    def axes(self) -> list[Sequence[int | None]]:
        """What ``Tracer.trace`` has to know about the arrays of ``flat``."""
        places = {dim: place for place, dim in enumerate(self._sizes())}
        return [
            *([] for _ in self.counters),
            *([places[sl.batch_dim]] for _ in self.lengths),
            *([places.get(dim) for dim in self.templates[key].dims] for key in self.data),
            *([None] * x.ndim for x in (*self.numbers, *self.arrays)),
        ]

    def holding(self, inputs: Inputs) -> "Arguments":
        """The inverse of ``flat``, for other arrays."""
        rest = iter([*inputs.on_host, *inputs.others])
        return Arguments(
            self.templates,
            counters=list(islice(rest, len(self.counters))),
            lengths={key: next(rest) for key in self.lengths},
            data={key: next(rest) for key in self.data},
            numbers=list(islice(rest, len(self.numbers))),
            arrays=list(rest),
        )
