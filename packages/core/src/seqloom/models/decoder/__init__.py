"""RETURNN's paths to the decoders. ``seqloom.models`` has them by name."""

from seqloom.models.decoder import transformer

__all__ = ["transformer"]
