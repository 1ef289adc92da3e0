"""Norms."""

from seqloom import BatchNorm, GroupNorm, GroupNormSpatial, LayerNorm, Normalize, RMSNorm, moments, normalize

__all__ = ["BatchNorm", "GroupNorm", "GroupNormSpatial", "LayerNorm", "Normalize", "RMSNorm", "moments", "normalize"]
