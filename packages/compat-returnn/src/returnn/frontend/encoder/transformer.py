"""The Transformer encoder."""

from seqloom.models.encoder.transformer import TransformerEncoder, TransformerEncoderLayer

__all__ = ["TransformerEncoder", "TransformerEncoderLayer"]
