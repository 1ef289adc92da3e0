"""A filter for ``collected_outputs``."""

from seqloom.models import CollectOutputsDict

__all__ = ["CollectOutputsDict"]
