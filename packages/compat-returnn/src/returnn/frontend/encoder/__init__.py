"""Encoders."""

from returnn.frontend.encoder import base, conformer, conformer_v2, e_branchformer, transformer

__all__ = ["base", "conformer", "conformer_v2", "e_branchformer", "transformer"]
