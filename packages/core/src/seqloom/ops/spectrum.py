"""The short-time Fourier transform."""

import numpy as np

from seqloom.ops.checks import require_at_least, require_axes
from seqloom.ops.diagnosis import explained
from seqloom.ops.resampling import cut_windows
from seqloom.ops.support import is_masked, result_dim
from seqloom.tensor import Dim, Layout, Tensor, align, arrange, cast, fill_padding, wrap


@explained
def stft(
    x: Tensor,
    *,
    in_spatial_dim: Dim,
    frame_step: int,
    frame_length: int,
    fft_length: int | None = None,
    window_use_frame_length: bool = True,
    align_window_left: bool = True,
    window_enforce_even: bool = True,
    out_spatial_dim: Dim | None = None,
    out_dim: Dim | None = None,
    use_mask: bool | None = None,
) -> tuple[Tensor, Dim, Dim]:
    """The complex spectrum of each frame as ``[other dims, frequencies, frames]``, the frames' dim and the other.

    A frame needs ``frame_length`` samples, or without ``window_use_frame_length`` all ``fft_length`` of them, which
    defaults to the former. The window is a periodic Hann window of ``frame_length``, rounded down to an even one with
    ``window_enforce_even``. It stands at the start of the ``fft_length`` samples, or else in their middle.
    """
    fft_length = fft_length or frame_length
    require_at_least("frame_step", frame_step, 1)
    require_at_least("frame_length", frame_length, 1)
    require_at_least("fft_length", fft_length, frame_length)
    require_axes("the signal", x, in_spatial_dim)
    length = frame_length - frame_length % 2 if window_enforce_even else frame_length
    hann = np.pad(np.hanning(length + 1)[:-1], (0 if align_window_left else (fft_length - length) // 2, 0))
    needed = frame_length if window_use_frame_length else fft_length
    frames = result_dim(out_spatial_dim, (in_spatial_dim - (needed - 1)).ceildiv_right(frame_step))
    frequencies = result_dim(out_dim, Dim(fft_length // 2 + 1, name="frequency", kind=Dim.Types.Feature))
    if len(hann) > needed and is_masked("stft", use_mask):
        x = fill_padding(x, [in_spatial_dim], 0)
    x, backend, samples = cast(x, "float64" if x.dtype == "float64" else "float32"), x.backend, Dim(len(hann))
    windows = cut_windows(x, in_spatial_dim, frames, samples, frame_step)
    windows = windows * wrap(backend.from_numpy(hann.astype(x.dtype), x.device), Layout.padded((samples,)))
    layout = align(windows)[0].with_last([samples])
    raw = backend.rfft(arrange(windows, layout.axes), fft_length)
    dims = (*x.remaining_dims(in_spatial_dim), frequencies, frames)
    return wrap(raw, Layout(dims, (*layout.axes[:-1], frequencies), frequencies)), frames, frequencies
