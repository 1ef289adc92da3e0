"""Attention, and position encodings."""

from typing import NoReturn

from returnn.frontend._missing import missing_name
from seqloom import (
    CausalSelfAttention,
    CausalSelfAttentionState,
    CrossAttention,
    LearnedRelativePositionalEncoding,
    RelPosCausalSelfAttention,
    RelPosSelfAttention,
    RotaryPosCausalSelfAttention,
    RotaryPosSelfAttention,
    SelfAttention,
    SelfAttentionBase,
    dot_attention,
    relative_positional_encoding,
    sinusoidal_encoding,
    sinusoidal_positional_encoding,
)

__all__ = [
    "CausalSelfAttention",
    "CausalSelfAttentionState",
    "CrossAttention",
    "LearnedRelativePositionalEncoding",
    "RelPosCausalSelfAttention",
    "RelPosSelfAttention",
    "RotaryPosCausalSelfAttention",
    "RotaryPosSelfAttention",
    "SelfAttention",
    "SelfAttentionBase",
    "dot_attention",
    "relative_positional_encoding",
    "sinusoidal_encoding",
    "sinusoidal_positional_encoding",
]


def __getattr__(name: str) -> NoReturn:
    raise missing_name(__name__, name, __all__)
