"""Random changes of a waveform's volume, speed, tempo and pitch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from seqloom.libraries import require
from seqloom_datasets.arrays import Array


@dataclass(frozen=True, kw_only=True)
class Perturbation:
    """The options of ``random_permute``. A switch is the chance of a change, whose amount is uniform in its range."""

    rnd_scale_lower: float = 0.8
    rnd_scale_upper: float = 1.0
    rnd_zoom_switch: float = 0.2
    rnd_zoom_lower: float = 0.9
    rnd_zoom_upper: float = 1.1
    rnd_zoom_order: int = 3
    """0 resamples with the nearest sample, and anything else by linear interpolation."""
    rnd_stretch_switch: float = 0.2
    rnd_stretch_lower: float = 0.9
    rnd_stretch_upper: float = 1.2
    rnd_pitch_switch: float = 0.2
    rnd_pitch_lower: float = -1.0
    rnd_pitch_upper: float = 1.0
    """In semitones."""

    def __post_init__(self) -> None:
        if self.rnd_stretch_switch or self.rnd_pitch_switch:
            _effects()  # Now, so that workers need not import it in every epoch.

    def __call__(self, audio: Array, sample_rate: int, rng: np.random.RandomState) -> Array:
        audio = audio * rng.uniform(self.rnd_scale_lower, self.rnd_scale_upper)
        if rng.uniform() < self.rnd_zoom_switch:
            length = round(len(audio) * rng.uniform(self.rnd_zoom_lower, self.rnd_zoom_upper))
            places = np.linspace(0, len(audio) - 1, length)
            audio = np.interp(places if self.rnd_zoom_order else places.round(), np.arange(len(audio)), audio)
        if rng.uniform() < self.rnd_stretch_switch:
            rate = rng.uniform(self.rnd_stretch_lower, self.rnd_stretch_upper)
            audio = _effects().time_stretch(audio, rate=rate)
        if rng.uniform() < self.rnd_pitch_switch:
            steps = rng.uniform(self.rnd_pitch_lower, self.rnd_pitch_upper)
            audio = _effects().pitch_shift(audio, sr=sample_rate, n_steps=steps)
        return audio


def _effects() -> Any:
    return require("Changing tempo or pitch", "librosa.effects")
