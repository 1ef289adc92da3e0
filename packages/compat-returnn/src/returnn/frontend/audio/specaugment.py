"""SpecAugment."""

from seqloom.audio import mask, random_mask, specaugment

__all__ = ["mask", "random_mask", "specaugment"]
