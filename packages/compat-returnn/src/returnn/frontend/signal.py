"""Signal processing."""

from seqloom import stft

__all__ = ["stft"]
