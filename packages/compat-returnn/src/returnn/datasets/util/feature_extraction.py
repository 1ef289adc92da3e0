"""Audio features."""

from seqloom_datasets.audio import ExtractAudioFeatures

__all__ = ["ExtractAudioFeatures"]
