"""The Lion optimizer."""

from seqloom_torch import Lion

__all__ = ["Lion"]
