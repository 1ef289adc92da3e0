"""RETURNN's paths to the encoders. ``seqloom.models`` has them by name."""

from seqloom.models.encoder import base, conformer, conformer_v2, e_branchformer, transformer

__all__ = ["base", "conformer", "conformer_v2", "e_branchformer", "transformer"]
