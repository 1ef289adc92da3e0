"""Attention, and position encodings."""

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
