"""What a search asks of a model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from numbers import Real
from typing import Any

from seqloom.errors import ArgumentError
from seqloom.models.decoder.transformer import TransformerDecoder
from seqloom.ops.indexing import gather
from seqloom.ops.reduce import log_softmax
from seqloom.search.arguments import require_label
from seqloom.tensor import Dim, Tensor, cast, single_step_dim


class Scorer(ABC):
    """Gives the log-probability of each label after a prefix. A search adds up its scorers, each times its ``weight``.

    A scorer is fed ``start_label`` first, or with None a prompt's first label. ``end_label`` ends a hypothesis.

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
    ) -> None:
        require_label("start_label", start_label or 0, vocab_dim)
        require_label("end_label", end_label or 0, vocab_dim)
        if not (isinstance(weight, Real) and math.isfinite(weight)):
            raise ArgumentError(f"a scorer's weight must be a finite number, but is {weight!r}.")
        self.vocab_dim, self.start_label, self.end_label = vocab_dim, start_label, end_label
        self.weight, self.context = float(weight), context

    def __str__(self) -> str:
        return f"the scorer {type(self).__name__}"

    def initial_state(self, batch_dims: Sequence[Dim], context: Any) -> Any:
        """The state before any label, for hypotheses that run over ``batch_dims``."""
        return None

    @abstractmethod
    def step(self, labels: Tensor, state: Any, context: Any) -> tuple[Tensor, Any]:
        """Read one label for each hypothesis. Gives the next one's scores ``{..., vocab_dim}`` and the new state."""

    def read(self, labels: Tensor, spatial_dim: Dim, state: Any, context: Any) -> tuple[Tensor, Any]:
        """``step`` through a static ``spatial_dim``, and give the last result. Override it if one call can do that."""
        for position in range(spatial_dim.width):
            log_probs, state = self.step(gather(labels, indices=position, axis=spatial_dim), state, context)
        return log_probs, state


class DecoderScorer(Scorer):
    """A ``TransformerDecoder`` that attends to ``encoded`` along ``spatial_dim``, or without them a language model."""

    def __init__(
        self,
        decoder: TransformerDecoder,
        encoded: Tensor | None = None,
        *,
        spatial_dim: Dim | None = None,
        start_label: int | None,
        end_label: int | None,
        weight: float = 1.0,
    ) -> None:
        super().__init__(decoder.vocab_dim, start_label=start_label, end_label=end_label, weight=weight)
        if isinstance(encoded, Tensor) and spatial_dim is not None:
            self.context = decoder.transform_encoder(encoded, axis=spatial_dim)
        elif encoded is not None or spatial_dim is not None or decoder.encoder_dim is not None:
            raise ArgumentError(
                "DecoderScorer needs the encoder's output as a tensor together with its spatial_dim, or for a decoder "
                "without an encoder neither. It calls transform_encoder itself."
            )
        self.decoder, self._like = decoder, next(iter(decoder.parameters()))

    def initial_state(self, batch_dims: Sequence[Dim], context: Any) -> Any:
        return self.decoder.default_initial_state(batch_dims=batch_dims)

    def step(self, labels: Tensor, state: Any, context: Any) -> tuple[Tensor, Any]:
        return self.read(labels, single_step_dim, state, context)

    def read(self, labels: Tensor, spatial_dim: Dim, state: Any, context: Any) -> tuple[Tensor, Any]:
        logits, state = self.decoder(
            labels, spatial_dim=spatial_dim, state=state, encoder=context, output_only_last_frame=True
        )
        return as_log_probs(logits, self.vocab_dim), state


def as_log_probs(logits: Tensor, classes: Dim) -> Tensor:
    """``log_softmax`` in at least float32. Half precision would round different logits to one log-probability."""
    return log_softmax(logits if logits.dtype == "float64" else cast(logits, "float32"), axis=classes)
