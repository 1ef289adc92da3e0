"""Hugging Face datasets."""

from seqloom_datasets import HuggingFaceDataset

__all__ = ["HuggingFaceDataset"]
