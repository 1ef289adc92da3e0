"""Features of speech, and their augmentation."""

from seqloom.audio.masking import mask, random_mask, specaugment
from seqloom.audio.mel import log_mel_filterbank_from_raw, mel_filterbank

__all__ = ["log_mel_filterbank_from_raw", "mask", "mel_filterbank", "random_mask", "specaugment"]
