"""Recordings in zip files."""

from seqloom_datasets import OggZipDataset

__all__ = ["OggZipDataset"]
