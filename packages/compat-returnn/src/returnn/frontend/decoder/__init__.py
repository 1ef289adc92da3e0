"""See ``seqloom.models.decoder``."""

from returnn.frontend.decoder import transformer

__all__ = ["transformer"]
