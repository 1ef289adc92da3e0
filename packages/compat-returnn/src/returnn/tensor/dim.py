"""Dims."""

from seqloom import Dim, batch_dim, single_step_dim
from seqloom.tensor.axis_methods import VerifyOutShapeException

__all__ = ["Dim", "VerifyOutShapeException", "batch_dim", "single_step_dim"]
