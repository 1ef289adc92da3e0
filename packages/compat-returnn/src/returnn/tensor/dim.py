"""Dims."""

from seqloom import Dim, batch_dim, single_step_dim

__all__ = ["Dim", "batch_dim", "single_step_dim"]
