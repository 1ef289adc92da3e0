"""Datasets of recordings with their transcriptions."""

from seqloom_datasets.audio.features import ExtractAudioFeatures
from seqloom_datasets.audio.manifest import ManifestDataset
from seqloom_datasets.audio.oggzip import OggZipDataset

__all__ = ["ExtractAudioFeatures", "ManifestDataset", "OggZipDataset"]
