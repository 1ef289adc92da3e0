"""Dims and tensors."""

from seqloom import Dim, Tensor, TensorDict, batch_dim, single_step_dim
from seqloom.tensor.axis_methods import VerifyOutShapeException

__all__ = ["Dim", "Tensor", "TensorDict", "VerifyOutShapeException", "batch_dim", "single_step_dim"]
