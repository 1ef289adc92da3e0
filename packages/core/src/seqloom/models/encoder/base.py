"""The interfaces of encoders."""

from seqloom.nn.module import Module
from seqloom.tensor import Dim, Tensor

__all__ = ["IEncoder", "ISeqDownsamplingEncoder", "ISeqFramewiseEncoder"]


class IEncoder(Module):
    """Maps an input to ``out_dim``."""

    out_dim: Dim

    def __call__(self, source: Tensor) -> Tensor:
        """Map the input to ``{..., out_dim}``."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__.")


class ISeqFramewiseEncoder(Module):
    """Maps a sequence to one of the same length, with ``out_dim``."""

    out_dim: Dim

    def __call__(self, source: Tensor, *, spatial_dim: Dim) -> Tensor:
        """Map ``{..., spatial_dim}`` to ``{..., spatial_dim, out_dim}``."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__.")


class ISeqDownsamplingEncoder(Module):
    """Maps a sequence to one that is about ``downsample_factor`` times shorter, and also returns its dim."""

    out_dim: Dim
    downsample_factor: int | float

    def __call__(self, source: Tensor, *, in_spatial_dim: Dim) -> tuple[Tensor, Dim]:
        """Map ``{..., in_spatial_dim}`` to ``{..., time, out_dim}``, and return that time dim."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__.")
