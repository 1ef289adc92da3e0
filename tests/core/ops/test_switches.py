"""The older side of each switch that an op has. The other tests cover the newer side."""

import numpy as np
import pytest

import seqloom as sl
from tests.core.ops.arrays import array, close, ragged, rows, tensor

ONE, OUT, THREE = sl.Dim(1, name="one"), sl.Dim(1, name="out"), sl.Dim(3, name="three")


@pytest.fixture
def batch(backend):
    """Two sequences, with 9 in the padding."""
    dims = ragged([4, 2])
    return tensor([[1.0, 2, 3, 4], [5, 6, 9, 9]], *dims), *dims


def convolve(op, x, time, **options):
    dims = {"in_dim": ONE, "out_dim": OUT, "in_spatial_dims": [time], "filter_size": [THREE]}
    y, (out,) = op(sl.expand_dim(x, ONE), filter=sl.ones([OUT, ONE, THREE]), padding="same", **dims, **options)
    return sl.squeeze(y, OUT), out


def window_sums(x, time, **options):
    windows, out = sl.window(x, spatial_dim=time, window_dim=THREE, **options)
    return sl.reduce_sum(windows, axis=THREE), out


def pooled(x, time, **options):
    y, (out,) = sl.pool(x, mode="max", pool_size=3, strides=1, padding="same", in_spatial_dims=time, **options)
    return y, out


def binned(x, time, **options):
    bins = sl.range_over_dim(time) % 3
    return sl.scatter(x, indices=sl.expand_dim(bins, x.dims[0]), indices_dim=time, out_dim=THREE, **options), THREE


def constant_part(x, time, **options):
    """The window is (0, 0, 1), which is one sample longer than a frame."""
    lengths = {"frame_step": 1, "frame_length": 2, "fft_length": 4}
    y, frames, frequencies = sl.stft(x, in_spatial_dim=time, align_window_left=False, **lengths, **options)
    return sl.gather(sl.abs(y), indices=0, axis=frequencies), frames


@pytest.mark.parametrize(
    ("op", "call", "masked", "leaking"),
    [
        ("conv", lambda *args, **options: convolve(sl.conv, *args, **options), [11, 11], [11, 20]),
        (
            "transposed_conv",
            lambda *a, **options: convolve(sl.transposed_conv, *a, strides=1, **options),
            [11, 11],
            [11, 20],
        ),
        ("window", window_sums, [11, 11], [11, 20]),
        ("pool", pooled, [6, 6], [6, 9]),
        ("scatter", binned, [5, 6, 0], [14, 6, 9]),
        ("stft", constant_part, [0], [9]),
    ],
)
def test_unmasked_ops_see_the_padding(batch, op, call, masked, leaking):
    x, sequences, time = batch

    def second(**options):
        y, out = call(x, time, **options)
        return rows(y, sequences, out)[1]

    assert (second(), second(use_mask=False)) == (masked, leaking)
    with sl.switches_ctx(masked_ops=sl.switches.MASKING_OPS - {op}):
        assert (second(use_mask=True), second()) == (masked, leaking)


def test_same_padding_follows_the_longest_sequence(batch):
    x, sequences, time = batch
    with sl.switches_ctx(consistent_same_padding=False):
        y, out = convolve(sl.conv, x, time, strides=2)
    assert rows(y, sequences, out) == [[1 + 2 + 3, 3 + 4], [5 + 6]]


def test_appending_behind_the_padding(batch):
    x, sequences, time = batch
    with sl.switches_ctx(pad_each_sequence=False):
        y, (out,) = sl.pad(x, axes=[time], padding=[(1, 1)])
        assert sl.pad(x, axes=[time], padding=[(1, 0)])[1] == [1 + time]
    assert rows(y, sequences, out) == [[0, 1, 2, 3, 4, 0], [0, 5, 6, 9, 9, 0]]
    y, out = sl.concat((x, time), (x, time), handle_dynamic_dims=False)
    assert rows(y, sequences, out) == [[1, 2, 3, 4] * 2, [5, 6, 9, 9] * 2]


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"mode": "mean"}, [5 / 2, 6, 0]), ({"fill_value": -7.0}, [5 - 7, 6, -7]), ({"mode": "max"}, [5, 6, -np.inf])],
)
def test_padded_entries_of_scatter_count_with_the_fill_value(batch, options, expected):
    x, sequences, time = batch
    with sl.switches_ctx(scatter_masking=False):
        close(array(binned(x, time, **options)[0], sequences, THREE)[1], expected)


def test_moments(batch):
    x, _, time = batch
    close(sl.moments(x, time, use_mask=False)[0], [2.5, 7.25])
    with sl.switches_ctx(moments_unmasked_mean=False, moments_in_float32=False):
        mean, variance = sl.moments(sl.cast(x, "float16"), time, use_mask=False)
    assert variance.dtype == "float16"
    close(mean, [2.5, 5.5])
    close(variance, [1.25, (0.5**2 + 3.5**2) / 2])
