"""Loading in worker processes."""

from seqloom_datasets import MultiProcDataset

__all__ = ["MultiProcDataset"]
