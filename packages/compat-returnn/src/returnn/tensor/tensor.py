"""Tensors."""

from seqloom import Tensor

__all__ = ["Tensor"]
