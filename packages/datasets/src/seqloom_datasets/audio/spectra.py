"""Spectral features of a waveform, as ``[frames, features]``. They follow librosa's definitions and defaults."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from seqloom.errors import ConfigError
from seqloom_datasets.arrays import Array

_DELTA_WIDTH = 9


@dataclass(frozen=True)
class Spectra:
    """Each public method is a value of ``features``, and the fields from ``fmin`` on are ``feature_options``."""

    sample_rate: int
    window: int
    step: int
    size: int
    fmin: float = 0.0
    fmax: float | None = None
    min_amp: float = 1e-10
    center: bool = True

    def linear_spectrogram(self, audio: Array) -> Array:
        """The magnitudes, without that of frequency 0."""
        if self.size != self.window // 2:
            raise ConfigError(f"With this window, linear_spectrogram needs num_feature_filters={self.window // 2}.")
        return np.sqrt(self._power(audio)[:, 1:])

    def log_mel_filterbank(self, audio: Array) -> Array:
        """The natural logarithm of the mel powers."""
        return np.log(np.maximum(self._mel(audio, self.size), 1e-3))

    def log_log_mel_filterbank(self, audio: Array) -> Array:
        """The size of that logarithm in decibels."""
        return _decibels(self.log_mel_filterbank(audio) ** 2)

    def db_mel_filterbank(self, audio: Array) -> Array:
        """20 log10 of the mel powers."""
        return 20 * np.log10(np.maximum(self._mel(audio, self.size), self.min_amp))

    def mfcc(self, audio: Array) -> Array:
        """Cepstral coefficients of 128 mel bands, with the RMS energy in place of the first."""
        cosines = np.cos(np.pi / 128 * np.outer(np.arange(128) + 0.5, np.arange(self.size))) * math.sqrt(2 / 128)
        cepstra: Array = _decibels(self._mel(audio, 128)) @ cosines
        cepstra[:, 0] = np.sqrt(np.mean(self._frames(audio) ** 2, axis=1))
        return cepstra

    def _frames(self, audio: Array) -> Array:
        audio = np.pad(audio, self.window // 2) if self.center else audio
        if len(audio) < self.window:
            return np.zeros((0, self.window))
        return sliding_window_view(audio, self.window)[:: self.step]

    def _power(self, audio: Array) -> Array:
        spectrum = np.fft.rfft(self._frames(audio) * np.hanning(self.window + 1)[:-1])
        power: Array = spectrum.real**2 + spectrum.imag**2
        return power

    def _mel(self, audio: Array, bands: int) -> Array:
        mel: Array = self._power(audio) @ _mel_filters(self, bands)
        return mel


def delta(features: Array, order: int) -> Array:
    """A derivative over time: that of the polynomial fitted to nine frames. The ends repeat the nearest full fit."""
    half, missing = _DELTA_WIDTH // 2, max(_DELTA_WIDTH - len(features), 0)
    if not len(features):
        return features
    weights = np.linalg.pinv(np.vander(np.arange(-half, half + 1), order + 1))[0] * math.factorial(order)
    windows = sliding_window_view(np.pad(features, [(0, missing), (0, 0)], "edge"), _DELTA_WIDTH, axis=0)
    return np.pad(windows @ weights, [(half, half), (0, 0)], "edge")[: len(features)]


def _decibels(power: Array) -> Array:
    """With a floor of 80 dB below the peak."""
    decibels = 10 * np.log10(np.maximum(power, 1e-10))
    floored: Array = np.maximum(decibels, decibels.max(initial=-np.inf) - 80)
    return floored


@functools.lru_cache(16)
def _mel_filters(spectra: Spectra, bands: int) -> Array:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz (15 mels) and logarithmic from there."""
    log_step = math.log(6.4) / 27

    def to_mel(hertz: float) -> float:
        return hertz * 0.015 if hertz < 1000 else 15 + math.log(hertz / 1000) / log_step

    mels = np.linspace(to_mel(spectra.fmin), to_mel(spectra.fmax or spectra.sample_rate / 2), bands + 2)
    edges = np.where(mels < 15, mels / 0.015, 1000 * np.exp((mels - 15) * log_step))
    hertz: Any = np.fft.rfftfreq(spectra.window, 1 / spectra.sample_rate)[:, None]
    lower, middle, upper = edges[:-2], edges[1:-1], edges[2:]
    triangles = np.minimum((hertz - lower) / (middle - lower), (upper - hertz) / (upper - middle)).clip(min=0)
    filters: Array = triangles * 2 / (upper - lower)
    return filters
