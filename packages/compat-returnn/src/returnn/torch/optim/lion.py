"""The Lion optimizer."""

from seqloom_torch.training import Lion

__all__ = ["Lion"]
