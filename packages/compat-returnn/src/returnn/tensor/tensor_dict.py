"""Tensors by name."""

from seqloom import Tensor, TensorDict

__all__ = ["Tensor", "TensorDict"]
