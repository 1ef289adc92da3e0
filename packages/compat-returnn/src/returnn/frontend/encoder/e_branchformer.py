"""The E-Branchformer."""

from seqloom.models.encoder.e_branchformer import EBranchformerLayer, FeedForwardConvGated, Merge

__all__ = ["EBranchformerLayer", "FeedForwardConvGated", "Merge"]
