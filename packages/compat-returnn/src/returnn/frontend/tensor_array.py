"""See ``seqloom.ops.tensor_array``."""

from seqloom import TensorArray

__all__ = ["TensorArray"]
