"""Log-mel features."""

from seqloom.audio import log_mel_filterbank_from_raw, mel_filterbank

__all__ = ["log_mel_filterbank_from_raw", "mel_filterbank"]
