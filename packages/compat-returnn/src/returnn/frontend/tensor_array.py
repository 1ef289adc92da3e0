"""Lists of tensors for loops."""

from seqloom import TensorArray

__all__ = ["TensorArray"]
