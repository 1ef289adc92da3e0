"""Spectra and mel filters."""

from collections.abc import Sequence

import seqloom as sl
from seqloom.errors import DimError
from seqloom_netdict.axes import Axes, features_of
from seqloom_netdict.builtin_layer import BuiltinLayer
from seqloom_netdict.registry import register_layer


@register_layer("stft")
def stft(
    layer: BuiltinLayer,
    x: sl.Tensor,
    *,
    frame_size: int,
    frame_shift: int,
    fft_size: int | None = None,
    in_spatial_dims: Axes = "T",
    out_spatial_dims: Sequence[sl.Dim] | None = None,
    use_time_mask: bool = False,
) -> sl.Tensor:
    time = layer.axis(x, in_spatial_dims)
    layer.looks_along(time)
    x = x if x.feature_dim in (None, time) else sl.squeeze(x, features_of(x))
    x = x.copy_masked(0, dims=[time]) if use_time_mask else x
    y, frames, frequencies = sl.stft(
        x, in_spatial_dim=time, frame_step=frame_shift, frame_length=frame_size, fft_length=fft_size
    )
    y = y.copy_transpose([*x.remaining_dims(time), frames, frequencies])
    return layer.named(y, frames, out_spatial_dims[0] if out_spatial_dims else None)


@register_layer("mel_filterbank")
def mel_filterbank(
    layer: BuiltinLayer,
    x: sl.Tensor,
    *,
    sampling_rate: float = 16000,
    fft_size: int = 1024,
    nr_of_filters: int = 80,
    f_min: float | None = None,
    f_max: float | None = None,
) -> sl.Tensor:
    frequencies, filters = features_of(x), layer.dim(nr_of_filters)
    if frequencies.width != fft_size // 2 + 1:
        raise DimError(f"fft_size={fft_size} gives {fft_size // 2 + 1} frequencies, but its input is {x}")
    return sl.audio.mel_filterbank(
        x,
        in_dim=frequencies,
        out_dim=filters,
        sampling_rate=sampling_rate,
        fft_length=fft_size,
        f_min=f_min,
        f_max=f_max,
    )
