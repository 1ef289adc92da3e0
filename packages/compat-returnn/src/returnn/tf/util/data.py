"""Dims and tensors, under the names that configs with a network dict import."""

from typing import Any

from returnn.tensor.marked_dim import ImplicitDynSizeDim, ImplicitSparseDim
from seqloom import Dim, Tensor, batch_dim, single_step_dim

__all__ = [
    "Data",
    "Dim",
    "DimensionTag",
    "FeatureDim",
    "ImplicitDynSizeDim",
    "ImplicitSparseDim",
    "SpatialDim",
    "Tensor",
    "batch_dim",
    "single_step_dim",
]

Data, DimensionTag = Tensor, Dim


def FeatureDim(description: str, dimension: int | None, **kwargs: Any) -> Dim:
    """A dim of the kind ``Feature``."""
    return Dim(dimension, name=description, kind=Dim.Types.Feature, **kwargs)


def SpatialDim(description: str, dimension: int | None = None, **kwargs: Any) -> Dim:
    """A dim of the kind ``Spatial``."""
    return Dim(dimension, name=description, kind=Dim.Types.Spatial, **kwargs)
