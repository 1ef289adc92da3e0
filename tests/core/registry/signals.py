"""Sliding windows and audio."""

import numpy as np

import seqloom as sl
from tests.core.registry import case, exempt, formulas
from tests.core.registry.formulas import hann, mel_filters, windows
from tests.core.registry.inputs import CLASSES, FEATURE

OUT, THREE, FOUR = sl.Dim(2, name="out"), sl.Dim(3, name="window"), sl.Dim(4, name="window")
FILTER = np.random.default_rng(1).normal(size=(2, 4, 3)).astype("float32")
BIAS = np.array([0.5, -1.0], "float32")


def convolve(op, d, weights, dims, **options):
    arrays = {
        "filter": sl.convert_to_tensor(weights, dims=[*dims, THREE]),
        "bias": sl.convert_to_tensor(BIAS, dims=[OUT]),
    }
    return op(d.x, in_dim=FEATURE, out_dim=OUT, in_spatial_dims=[d.time], filter_size=[THREE], **arrays, **options)


def conv(d, **options):
    return convolve(sl.conv, d, FILTER, [OUT, FEATURE], **options)


def transposed_conv(d, **options):
    return convolve(sl.transposed_conv, d, FILTER.transpose(1, 0, 2), [FEATURE, OUT], **options)


def filtered(frames):
    return np.einsum("tki,oik->ot", frames, FILTER) + BIAS[:, None]


def spread(s, stride, start, length):
    return formulas.transposed_conv(s.x, FILTER.transpose(1, 0, 2), stride, start, length) + BIAS[:, None]


case(
    "conv",
    lambda d: [
        conv(d, padding="valid"),
        conv(d, padding="same", strides=2),
        conv(d, padding="same", dilation_rate=2),
        conv(d, padding=2),
    ],
    lambda s: [
        filtered(windows(s.x, 3)),
        filtered(windows(s.x, 3, 2, 1, 1)),
        filtered(windows(s.x, 5, 1, 2, 2)[:, ::2]),
        filtered(windows(s.x, 3, 1, 2, 2)),
    ],
)
case(
    "transposed_conv",
    lambda d: [
        transposed_conv(d, padding="valid", strides=2),
        transposed_conv(d, padding="valid", strides=4),
        transposed_conv(d, padding="same", strides=1),
        transposed_conv(d, padding="valid", remove_padding=1),
        transposed_conv(d, padding="same", strides=2, output_padding=1),
    ],
    lambda s: [
        spread(s, 2, 0, 2 * len(s.x) + 1),
        spread(s, 4, 0, 4 * len(s.x)),
        spread(s, 1, 1, len(s.x)),
        spread(s, 3, 1, 3 * len(s.x) - 2),
        spread(s, 2, 1, 2 * len(s.x)),
    ],
)
exempt("It gives dims, and takes no tensor.", "make_conv_out_spatial_dims")
case(
    "pool pool1d max_pool max_pool1d",
    lambda d: [
        sl.pool(d.x, mode="avg", pool_size=2, in_spatial_dims=[d.time]),
        sl.pool1d(d.x, mode="avg", pool_size=4, strides=2, padding="same", in_spatial_dim=d.time),
        sl.max_pool(d.x, pool_size=2, strides=1, dilation_rate=2, in_spatial_dims=d.time),
        sl.max_pool1d(d.x, pool_size=3, strides=2, padding="same", in_spatial_dim=d.time),
    ],
    lambda s: [
        windows(s.x, 2, 2).mean(1).T,
        np.nanmean(windows(s.x, 4, 2, 1, 2, np.nan), 1).T,
        windows(s.x, 3)[:, ::2].max(1).T,
        windows(s.x, 3, 2, 1, 1, -np.inf).max(1).T,
    ],
)
case(
    "pool2d pool3d",
    lambda d: [
        sl.pool2d(d.x, mode="max", pool_size=(2, 2), padding="same", in_spatial_dims=[d.time, FEATURE]),
        sl.pool3d(
            sl.split_dims(d.x, axis=FEATURE, dims=(halves := [sl.Dim(2, name="high"), sl.Dim(2, name="low")])),
            mode="avg",
            pool_size=(2, 1, 2),
            in_spatial_dims=[d.time, *halves],
        ),
    ],
    lambda s: [
        windows(s.x, 2, 2, 0, 1, -np.inf).reshape(-1, 2, 2, 2).max((1, 3)),
        windows(s.x, 2, 2).reshape(-1, 2, 2, 1, 2).mean((1, 4)),
    ],
)
case(
    "window",
    lambda d: [
        sl.window(d.x, spatial_dim=d.time, window_dim=FOUR),
        sl.window(d.x, spatial_dim=d.time, window_dim=THREE, padding="valid"),
        sl.window(d.x, spatial_dim=d.time, window_dim=THREE, stride=2, window_left=0, pad_value=7.0),
        sl.window(d.x, spatial_dim=FEATURE, window_dim=THREE, stride=2, window_right=0),
    ],
    lambda s: [
        windows(s.x, 4, 1, 1, 2).swapaxes(0, 1),
        windows(s.x, 3).swapaxes(0, 1),
        windows(s.x, 3, 2, 0, 2, 7.0),
        np.pad(s.x, [(0, 0), (2, 0)])[:, [[0, 1, 2], [2, 3, 4]]],
    ],
)


def stft(d, **options):
    return sl.stft(d.signal, in_spatial_dim=d.time, frame_step=2, **options)


case(
    "stft",
    lambda d: [
        stft(d, frame_length=4),
        stft(d, frame_length=3, fft_length=8, window_enforce_even=False),
        stft(d, frame_length=5, fft_length=8, align_window_left=False),
        stft(d, frame_length=4, fft_length=6, align_window_left=False, window_use_frame_length=False),
    ],
    lambda s: [
        formulas.stft(s.signal, 2, 4, hann(4), 4),
        formulas.stft(s.signal, 2, 3, hann(3), 8),
        formulas.stft(s.signal, 2, 5, [0, 0, *hann(4)], 8),
        formulas.stft(s.signal, 2, 6, [0, *hann(4)], 6),
    ],
    min_length=2,
)
case(
    "audio.mel_filterbank audio.log_mel_filterbank_from_raw",
    lambda d: [
        sl.audio.mel_filterbank(d.logits, in_dim=CLASSES, out_dim=OUT, sampling_rate=1000, f_min=50, f_max=400),
        sl.audio.log_mel_filterbank_from_raw(
            d.signal, in_spatial_dim=d.time, out_dim=OUT, sampling_rate=100, window_len=0.05
        ),
    ],
    lambda s: [
        s.logits @ mel_filters(5, 2, 1000, 8, 50, 400),
        np.log10(abs(formulas.stft(s.signal, 1, 5, hann(4), 8).T) ** 2 @ mel_filters(5, 2, 100, 8, 0, 50)),
    ],
)
case(
    "audio.mask audio.random_mask audio.specaugment: without chance",
    lambda d: [
        sl.audio.mask(d.x, mask_axis=d.time, pos=d.amount, max_amount=1, mask_value=7.0),
        sl.audio.random_mask(d.x, mask_axis=d.time, broadcast_axis=FEATURE, min_num=6, max_num=9, max_dims=2),
        sl.audio.specaugment(d.x, spatial_dim=d.time, only_on_train=False, steps=(1, 2, 3)),
    ],
    lambda s: [np.where(np.arange(len(s.x))[:, None] == s.amount, 7.0, s.x), 0 * s.x, s.x],
)
