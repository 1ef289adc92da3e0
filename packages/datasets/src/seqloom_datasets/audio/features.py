"""From the samples of a recording to features."""

import io
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np

from seqloom.errors import ConfigError, DataError, did_you_mean
from seqloom.libraries import require
from seqloom_datasets.arrays import Array
from seqloom_datasets.audio.decoding import read_audio
from seqloom_datasets.audio.perturbation import Perturbation
from seqloom_datasets.audio.spectra import Spectra, delta
from seqloom_datasets.files import PathLike, read_text
from seqloom_datasets.options import check_count, construct

_SPECTRA = ("mfcc", "log_mel_filterbank", "db_mel_filterbank", "log_log_mel_filterbank", "linear_spectrogram")
_UNSUPPORTED = ("f0", "raw_ogg")


@dataclass
class ExtractAudioFeatures:
    """The ``audio`` options of a dataset, which the manual's page on datasets lists in the order in which they act.

    It also turns a single recording into the features that a model was trained on::

        extractor = ExtractAudioFeatures(features="raw", sample_rate=16000, resample=True, num_channels=1)
        samples = extractor.get_audio_features_from_raw_bytes("recording.flac")
    """

    window_len: float = 0.025
    step_len: float = 0.01
    num_feature_filters: int | None = None
    with_delta: bool | int = False
    norm_mean: Any = None
    norm_std_dev: Any = None
    features: str | Callable[..., Array] = "mfcc"
    feature_options: Mapping[str, Any] | None = None
    random_permute: bool | Mapping[str, float] | None = None
    random_state: np.random.RandomState = field(default_factory=lambda: np.random.RandomState(1))
    raw_ogg_opts: None = None
    pre_process: Callable[..., Array] | None = None
    post_process: Callable[..., Array] | None = None
    sample_rate: int | None = None
    num_channels: int | None = None
    peak_normalization: bool = True
    preemphasis: float | None = None
    join_frames: int | None = None
    resample: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        self._check_options()
        self._size = (self.num_channels or 1) if self.features == "raw" else self.num_feature_filters or 40
        options = self.random_permute if isinstance(self.random_permute, Mapping) else {}
        self._perturb = construct(Perturbation, options, "random_permute") if self.random_permute else None
        self.norm_mean, self.norm_std_dev = map(_statistics, (self.norm_mean, self.norm_std_dev))
        self._spectra: dict[int, Spectra] = {}
        require("Reading audio", "soundfile")  # Now, so that workers need not import them in every epoch.
        if self.resample:
            require("Resampling", "soxr")

    def _check_options(self) -> None:
        if not callable(self.features) and self.features not in (known := ("raw", *_SPECTRA)):
            verdict = "not supported" if self.features in _UNSUPPORTED else "unknown"
            raise ConfigError(
                f"The audio features {self.features!r} are {verdict}.{did_you_mean(str(self.features), known)} "
                f"Pass a function, or one of: {', '.join(known)}."
            )
        for name in ("num_channels", "num_feature_filters", "join_frames"):
            check_count("audio", name, getattr(self, name) or 1)
        if (self.num_channels or 1) > 1 and (self.features != "raw" or self.random_permute):
            raise ConfigError("Audio with several channels works only with features='raw', without random_permute.")
        if self.resample and not self.sample_rate:
            raise ConfigError("The audio option resample needs a sample_rate to convert to.")

    @property
    def _is_random(self) -> bool:
        """Whether it may draw from ``random_state``."""
        return bool(self.random_permute or self.pre_process)

    def get_feature_dimension(self) -> int:
        """The size of a frame."""
        return self._size * (self.with_delta + 1) * (self.join_frames or 1)

    def get_audio_features_from_raw_bytes(self, raw_bytes: IO[bytes] | PathLike, seq_name: str | None = None) -> Array:
        """The features of an open file or a path, in any format that libsndfile reads."""
        return self.get_audio_features(*read_audio(raw_bytes), seq_name)

    def get_audio_features(self, audio: Array, sample_rate: int, seq_name: str | None = None) -> Array:
        """The float32 features ``[frames, dim]`` of samples between -1 and 1, which may have channels on axis 1."""
        audio, sample_rate = self._convert(audio, sample_rate), self.sample_rate or sample_rate
        features = self._extract(self._prepare(audio, sample_rate), sample_rate)
        if self.with_delta:
            features = np.hstack([features, *(delta(features, order + 1) for order in range(self.with_delta))])
        for name in ("norm_mean", "norm_std_dev"):
            if (size := np.size(getattr(self, name))) not in (1, features.shape[-1]):
                raise ConfigError(f"{name} has {size} numbers, but a frame has {features.shape[-1]} features.")
        if self.norm_mean is not None:
            features = features - (features.mean(0) if isinstance(self.norm_mean, str) else self.norm_mean)
        if self.norm_std_dev is not None:
            per_seq = isinstance(self.norm_std_dev, str)
            features = features / (features.std(0).clip(min=0.01) if per_seq else self.norm_std_dev)
        if self.join_frames:
            features = np.pad(features, [(0, -len(features) % self.join_frames), (0, 0)], "edge")
            features = features.reshape(-1, self.join_frames * features.shape[1])
        features = features.astype(np.float32)
        return self.post_process(features, seq_name=seq_name) if self.post_process else features

    def _convert(self, audio: Array, sample_rate: int) -> Array:
        """To the rate and the channels that are asked for."""
        if self.sample_rate and self.sample_rate != sample_rate:
            if not self.resample:
                raise DataError(
                    f"the audio has {sample_rate} Hz, but sample_rate is {self.sample_rate!r}. "
                    "To convert it, set the audio option resample=True."
                )
            audio = require("Resampling", "soxr").resample(audio, sample_rate, self.sample_rate)
        if not len(audio):
            raise DataError("the audio has no samples.")
        if audio.ndim == 2 and self.num_channels == 1:
            audio = audio.mean(axis=1)
        if (channels := audio.size // len(audio)) != (self.num_channels or 1):
            raise DataError(
                f"the audio has {channels} channels. Set the audio option num_channels to that, or to 1 to mix them."
            )
        return audio

    def _prepare(self, audio: Array, sample_rate: int) -> Array:
        if self.preemphasis:
            audio = np.concatenate([audio[:1], audio[1:] - self.preemphasis * audio[:-1]])
        if self.peak_normalization and (peak := max(audio.max(), -audio.min())):
            audio = audio / peak
        if self._perturb:
            audio = self._perturb(audio, sample_rate, self.random_state)
        if self.pre_process:
            audio = self.pre_process(audio=audio, sample_rate=sample_rate, random_state=self.random_state)
        return audio

    def _extract(self, audio: Array, sample_rate: int) -> Array:
        if self.features == "raw":
            return audio.reshape(len(audio), self._size)
        if callable(self.features):
            sizes = {"window_len": self.window_len, "step_len": self.step_len, "num_feature_filters": self._size}
            return self.features(audio=audio, sample_rate=sample_rate, **sizes, **(self.feature_options or {}))
        if sample_rate not in self._spectra:
            window, step = int(self.window_len * sample_rate), int(self.step_len * sample_rate)
            sizes = {"sample_rate": sample_rate, "window": window, "step": step, "size": self._size}
            self._spectra[sample_rate] = construct(
                Spectra, {**(self.feature_options or {}), **sizes}, "feature_options"
            )
        features: Array = getattr(self._spectra[sample_rate], self.features)(audio)
        return features


def _statistics(value: Any) -> Any:
    """A mean or a deviation: None, ``"per_seq"``, or numbers, which may come from a text file."""
    if value is None or (isinstance(value, str) and value == "per_seq"):
        return value
    if not isinstance(value, str | os.PathLike):
        return np.asarray(value)
    text = read_text(value)
    try:
        return np.loadtxt(io.StringIO(text))
    except ValueError as error:
        raise DataError(f"{value} must hold one number per feature: {error}") from None
