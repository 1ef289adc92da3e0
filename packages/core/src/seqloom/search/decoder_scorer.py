"""A ``TransformerDecoder`` as a scorer."""

from collections.abc import Sequence
from typing import Any

from seqloom.errors import ArgumentError, DTypeError
from seqloom.models.decoder.transformer import TransformerDecoder
from seqloom.search.arguments import require_frames
from seqloom.search.scorer import Scorer
from seqloom.search.scores import as_log_probs
from seqloom.tensor import Dim, Tensor, single_step_dim


class DecoderScorer(Scorer):
    """A decoder that attends to ``encoded``, which has ``{..., spatial_dim, encoder_dim}``, or a language model.

    A subclass that changes the scores overrides ``read``, which serves both prompts and single steps. If its scores
    can be above 0, it passes ``gives_rewards``.
    """

    def __init__(
        self,
        decoder: TransformerDecoder,
        encoded: Tensor | None = None,
        *,
        spatial_dim: Dim | None = None,
        start_label: int | None,
        end_label: int | None,
        weight: float = 1.0,
        gives_rewards: bool = False,
    ) -> None:
        if not hasattr(decoder, "vocab_dim"):
            raise DTypeError(
                f"DecoderScorer needs a TransformerDecoder, but got a {type(decoder).__name__}. For any other model, "
                "subclass sl.search.Scorer."
            )
        super().__init__(
            decoder.vocab_dim, start_label=start_label, end_label=end_label, weight=weight, gives_rewards=gives_rewards
        )
        if isinstance(encoded, Tensor) and spatial_dim is not None:
            require_frames(encoded, spatial_dim, decoder.encoder_dim)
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
