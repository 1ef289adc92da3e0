"""Whole encoders and decoders, and the blocks that they are made of."""

from seqloom.models.decoder.transformer import TransformerDecoder, TransformerDecoderLayer
from seqloom.models.encoder.conformer import ConformerConvSubsample, ConformerEncoder, ConformerEncoderLayer
from seqloom.models.encoder.conformer_v2 import ConformerEncoderV2, ConformerFrontend
from seqloom.models.encoder.e_branchformer import EBranchformerLayer
from seqloom.models.encoder.transformer import TransformerEncoder, TransformerEncoderLayer
from seqloom.models.feed_forward import FeedForward, FeedForwardGated

__all__ = [
    "ConformerConvSubsample",
    "ConformerEncoder",
    "ConformerEncoderLayer",
    "ConformerEncoderV2",
    "ConformerFrontend",
    "EBranchformerLayer",
    "FeedForward",
    "FeedForwardGated",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]
