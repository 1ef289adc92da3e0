"""Markers for ``Tensor.verify_out_shape``."""

from seqloom.tensor.axis_methods import ImplicitDynSizeDim, ImplicitSparseDim

__all__ = ["ImplicitDynSizeDim", "ImplicitSparseDim"]
