"""What a search asks of a model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from numbers import Real
from typing import Any

from seqloom.errors import ArgumentError
from seqloom.ops.indexing import gather
from seqloom.search.arguments import require_label
from seqloom.tensor import Dim, Tensor


class Scorer(ABC):
    """Gives the log-probability of each label after a prefix. A search adds up its scorers, each times its ``weight``.

    A scorer is fed ``start_label`` first, or with None a prompt's first label. ``end_label`` ends a hypothesis.
    A score above 0 is taken for a forgotten ``log_softmax`` and refused, unless the scorer ``gives_rewards``.

    ``context`` holds what is fixed for each sequence, such as an encoder's output. The state holds what belongs to one
    hypothesis. Both are tensors, dims and plain values in any nesting of dicts, lists and tuples. The search gives them
    dims of its own, reorders the state and drops finished sequences from both. So the methods must take everything
    that has a batch dim from their arguments.
    """

    vocab_dim: Dim
    start_label: int | None
    end_label: int | None
    weight: float
    context: Any
    gives_rewards: bool
    _like: Tensor | None = None
    """Labels and indices are made on this tensor's backend and device, or else on the default ones."""

    def __init__(
        self,
        vocab_dim: Dim,
        *,
        start_label: int | None,
        end_label: int | None,
        weight: float = 1.0,
        context: Any = None,
        gives_rewards: bool = False,
    ) -> None:
        require_label("start_label", 0 if start_label is None else start_label, vocab_dim)
        require_label("end_label", 0 if end_label is None else end_label, vocab_dim)
        if not (isinstance(weight, Real) and math.isfinite(weight)):
            raise ArgumentError(f"a scorer's weight must be a finite number, but is {weight!r}.")
        self.vocab_dim, self.start_label, self.end_label = vocab_dim, start_label, end_label
        self.weight, self.context, self.gives_rewards = float(weight), context, gives_rewards

    def __str__(self) -> str:
        return f"the scorer {type(self).__name__}"

    def initial_state(self, batch_dims: Sequence[Dim], context: Any) -> Any:
        """The state before any label, for hypotheses that run over ``batch_dims``."""
        return None

    @abstractmethod
    def step(self, labels: Tensor, state: Any, context: Any) -> tuple[Tensor, Any]:
        """Read one label for each hypothesis. Gives log-probabilities ``{..., vocab_dim}`` and the new state."""

    def read(self, labels: Tensor, spatial_dim: Dim, state: Any, context: Any) -> tuple[Tensor, Any]:
        """``step`` through a static ``spatial_dim``, and give the last result. Override it if one call can do that."""
        for position in range(spatial_dim.width):
            log_probs, state = self.step(gather(labels, indices=position, axis=spatial_dim), state, context)
        return log_probs, state
