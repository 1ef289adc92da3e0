"""Whole encoders and decoders, and the blocks that they are made of::

    from seqloom.models import TransformerEncoder

    encoder = TransformerEncoder(vocab_dim, 256, num_layers=6, norm=sl.RMSNorm)

An argument that names a part (``layer``, ``encoder_layer``, ``input_layer``, ``self_att``, ``ff``, ``norm``, ...) takes
any of these:

- A class. The model builds it with its own dims and options.
- A ``functools.partial`` of a class, or a dict from ``build_dict``. Its options win over the model's.
- A module, which is used with the options it has. Each place gets a copy with new initial values, except that
  ``input_layer`` and ``pos_enc`` are the module itself.
- A function, which is the part itself and does not build one.

The subpackages ``encoder``, ``decoder`` and ``conversions`` are RETURNN's paths, which also have its lesser names.
"""

from seqloom.models.collected_outputs import CollectOutputsDict
from seqloom.models.conversions.llama_loading import load_llama
from seqloom.models.decoder.transformer import TransformerDecoder, TransformerDecoderLayer
from seqloom.models.encoder.conformer import (
    ConformerConvBlock,
    ConformerConvSubsample,
    ConformerEncoder,
    ConformerEncoderLayer,
    ConformerPositionwiseFeedForward,
)
from seqloom.models.encoder.conformer_v2 import ConformerEncoderV2, ConformerFrontend
from seqloom.models.encoder.e_branchformer import EBranchformerLayer, FeedForwardConvGated
from seqloom.models.encoder.transformer import TransformerEncoder, TransformerEncoderLayer
from seqloom.models.feed_forward import FeedForward, FeedForwardGated

__all__ = [
    "CollectOutputsDict",
    "ConformerConvBlock",
    "ConformerConvSubsample",
    "ConformerEncoder",
    "ConformerEncoderLayer",
    "ConformerEncoderV2",
    "ConformerFrontend",
    "ConformerPositionwiseFeedForward",
    "EBranchformerLayer",
    "FeedForward",
    "FeedForwardConvGated",
    "FeedForwardGated",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
    "load_llama",
]
