"""Mel filters and log-mel features."""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from seqloom.backend.dtypes import is_float_dtype
from seqloom.errors import ArgumentError
from seqloom.ops.diagnosis import explained
from seqloom.ops.functions import abs, safe_log, square
from seqloom.ops.matmul import matmul
from seqloom.ops.reshaping import squeeze
from seqloom.ops.spectrum import stft
from seqloom.ops.support import with_roles
from seqloom.tensor import Dim, Layout, Tensor, cast, wrap
from seqloom.tensor.axes import calling_op

_MIN_POWER = 1e-10


@functools.lru_cache(maxsize=16)
def _triangles(bins: int, filters: int, hertz_per_bin: float, low: float, high: float) -> NDArray[np.float64]:
    """The weights ``[bins, filters]``. The corners are evenly spaced on the mel scale, ``log(1 + hertz / 700)``."""
    corners = 700 * np.expm1(np.linspace(math.log1p(low / 700), math.log1p(high / 700), filters + 2))
    hertz = np.arange(bins)[:, None] * hertz_per_bin
    rising, falling = (hertz - corners[:-2]) / np.diff(corners)[:-1], (corners[2:] - hertz) / np.diff(corners)[1:]
    weights: NDArray[np.float64] = np.maximum(np.minimum(rising, falling), 0.0)
    return weights


@explained
def mel_filterbank(
    x: Tensor,
    *,
    in_dim: Dim,
    out_dim: Dim,
    sampling_rate: float,
    fft_length: int | None = None,
    f_min: float | None = None,
    f_max: float | None = None,
) -> Tensor:
    """Sum a spectrum's frequencies ``in_dim`` under triangles of height 1. ``out_dim`` is last, and the feature dim.

    The triangles go from ``f_min`` (0) to ``f_max`` (half the sampling rate). ``fft_length`` defaults to the even one
    that has this many frequencies.
    """
    low, high = f_min or 0.0, f_max or sampling_rate / 2
    if not 0 <= low < high:
        raise ArgumentError(f"{calling_op()} needs 0 <= f_min < f_max, but got {low} and {high}.")
    weights = _triangles(in_dim.width, out_dim.width, sampling_rate / (fft_length or 2 * in_dim.width - 2), low, high)
    raw = x.backend.from_numpy(weights.astype("float64" if x.dtype == "float64" else "float32"), x.device)
    filters = wrap(raw, Layout.padded((in_dim, out_dim)))
    filters = cast(filters, x.dtype) if is_float_dtype(x.dtype) else filters
    return with_roles(matmul(x, filters, reduce=in_dim), out_dim, None)


@explained
def log_mel_filterbank_from_raw(
    raw_audio: Tensor,
    *,
    in_spatial_dim: Dim,
    out_dim: Dim,
    sampling_rate: int = 16_000,
    window_len: float = 0.025,
    step_len: float = 0.010,
    n_fft: int | None = None,
    log_base: float = 10,
) -> tuple[Tensor, Dim]:
    """Map samples ``{..., in_spatial_dim}`` to ``[..., frames, out_dim]``, and return that dim of frames.

    The features are the log of the mel-filtered power spectrum, without pre-emphasis, dither or normalisation. The
    lengths are in seconds, and ``n_fft`` defaults to the next power of two. A feature dim of size 1 is removed.
    """
    if raw_audio.feature_dim not in (None, in_spatial_dim) and raw_audio.feature_dim.dimension == 1:
        raw_audio = squeeze(raw_audio, raw_audio.feature_dim)
    window, step = int(window_len * sampling_rate), int(step_len * sampling_rate)
    if window < 1 or step < 1:
        raise ArgumentError(
            f"log_mel_filterbank_from_raw needs at least one sample in window_len and step_len, but got {window_len} "
            f"and {step_len} seconds at {sampling_rate} Hz."
        )
    n_fft = n_fft or 1 << (window - 1).bit_length()
    spectrum, frames, frequencies = stft(
        raw_audio, in_spatial_dim=in_spatial_dim, frame_step=step, frame_length=window, fft_length=n_fft
    )
    power = square(abs(spectrum))
    with raw_audio.backend.mixed_precision(None):  # Powers span more than float16 holds.
        mel = mel_filterbank(power, in_dim=frequencies, out_dim=out_dim, sampling_rate=sampling_rate, fft_length=n_fft)
    features = safe_log(mel, eps=_MIN_POWER) / math.log(log_base)
    return cast(features, raw_audio.dtype) if is_float_dtype(raw_audio.dtype) else features, frames
