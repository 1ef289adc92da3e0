"""The Conformer, with its front end as a module of its own."""

from seqloom.models.encoder.conformer_v2 import (
    ConformerConvSubsample,
    ConformerEncoderLayer,
    ConformerEncoderV2,
    ConformerFrontend,
)

__all__ = ["ConformerConvSubsample", "ConformerEncoderLayer", "ConformerEncoderV2", "ConformerFrontend"]
