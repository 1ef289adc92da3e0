"""See ``seqloom.TensorArray``."""

from seqloom import TensorArray

__all__ = ["TensorArray"]
