"""See ``seqloom.models.encoder``."""

from returnn.frontend.encoder import base, conformer, transformer

__all__ = ["base", "conformer", "transformer"]
