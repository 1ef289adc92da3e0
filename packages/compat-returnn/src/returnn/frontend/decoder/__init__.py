"""Decoders."""

from returnn.frontend.decoder import transformer

__all__ = ["transformer"]
