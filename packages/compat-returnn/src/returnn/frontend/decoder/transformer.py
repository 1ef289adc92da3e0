"""The Transformer decoder."""

from seqloom.models.decoder.transformer import (
    FeedForward,
    FeedForwardGated,
    TransformerDecoder,
    TransformerDecoderLayer,
    make_norm,
)

__all__ = ["FeedForward", "FeedForwardGated", "TransformerDecoder", "TransformerDecoderLayer", "make_norm"]
