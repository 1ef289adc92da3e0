"""Extreme values, ties, and arguments that the registry's cases leave out."""

import math

import numpy as np
import pytest

import seqloom as sl
from tests.core.ops.arrays import array, close, ragged, rows, tensor

FOUR = sl.Dim(4, name="four")
INF, LOWEST = math.inf, -(2**31)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_safe_log_is_finite(backend, dtype):
    floor = math.log(np.finfo(dtype).smallest_subnormal)
    close(sl.safe_log(tensor([0.0, -1.0, 1.0, math.nan], FOUR, dtype=dtype)), [floor, floor, 0, math.nan], 1e-3)


def test_log_add_exp_of_extremes(backend):
    a, b = tensor([-INF, INF, 1000.0, -INF], FOUR), tensor([-INF, INF, 1000.0, 2.0], FOUR)
    close(sl.log_add_exp(a, b), [-INF, INF, 1000 + math.log(2), 2])


def test_the_lowest_integer_keeps_its_place(backend):
    x = tensor([3, LOWEST, 3, 0], FOUR)
    close(sl.reduce_argmin(x, axis=FOUR), 1)
    close(sl.sort(x, axis=FOUR, descending=True)[1], [0, 2, 3, 1])
    close(sl.top_k_mask(x, axis=FOUR, k=1), [True, False, False, False])
    close(sl.sort(x > 0, axis=FOUR, descending=True)[1], [0, 2, 1, 3])


def test_real_infinities_come_before_the_padding(backend):
    batch, time = ragged([4, 2])
    x = tensor([[-INF, 1.0, -INF, 2.0], [-INF, -INF, 9.0, 9.0]], batch, time)
    _, indices, dim = sl.sort(x, axis=time, descending=True)
    assert rows(indices, batch, dim) == [[3, 1, 0, 2], [0, 1]]
    values, indices, _ = sl.top_k(x, axis=time, k=2)
    close(values, [[2, 1], [-INF, -INF]])
    close(np.sort(array(indices)), [[1, 3], [0, 1]])
    close(sl.scatter_argmax(x, indices=sl.cast(x > 0, "int32"), indices_dim=time, out_dim=sl.Dim(2)), [[0, 3], [0, -1]])


def test_top_p_keeps_a_minimum(backend):
    probs = tensor([0.1, 0.4, 0.2, 0.3], FOUR)
    for least, expected in [(0, [0, 0, 0, 0]), (1, [0, 1, 0, 0]), (3, [0, 1, 1, 1])]:
        close(sl.top_p_mask(probs, axis=FOUR, p=0.05, one_more=False, min_tokens_to_keep=least), expected)


def test_python_bools_need_no_computing(backend):
    mask = sl.ones([FOUR], dtype="bool")
    assert sl.opt_logical_and(mask, True) is sl.opt_logical_or(False, mask) is mask
    assert (sl.opt_logical_and(False, mask), sl.opt_logical_or(mask, True)) == (False, True)


def test_a_copy_shares_nothing(backend):
    parameter = sl.Parameter([FOUR], initial=1.0)
    copied = sl.copy(parameter)
    parameter.assign(2.0)
    close(copied, [1] * 4)


def test_a_negative_index_is_clipped_like_any_other(backend):
    close(sl.gather(tensor([5, 6, 7, 8], FOUR), indices=-1, axis=FOUR, clip_to_valid=True), 5)


def test_repeats_shrink_to_their_limit(backend):
    batch, time = ragged([4, 2])
    repeats = tensor([[1, 0, 4, 7], [3, 1, 9, 9]], batch, time)
    y, out = sl.repeat(sl.range_over_dim(time), in_spatial_dim=time, repeats=repeats, max_len_factor=2)
    # 5 of the 9 further repetitions fit, and each frame's share is rounded down.
    assert rows(y, batch, out) == [[0] + [2] * (1 + 3 * 5 // 9) + [3] * (1 + 6 * 5 // 9), [0, 0, 0, 1]]


def test_strided_range_with_a_tensor(backend):
    positions, dim = sl.range_over_dim_strided(FOUR + 1, stride=tensor(2))
    close(positions, [0, 2, 4])
    assert positions.dims == (dim,)


def test_given_dims_get_their_sizes(backend):
    (batch, time), flat, selected = ragged([2, 1]), sl.Dim(None, name="flat"), sl.Dim(None, name="selected")
    x = tensor([[1, 2], [3, 9]], batch, time)
    assert sl.pack(x, out_dim=flat).dims == x.dims
    close(flat.get_size_tensor(), 3)
    y, _ = sl.masked_select(x, mask=x > 1, dims=[time], out_dim=selected)
    assert rows(y, batch, selected) == [[2], [3]]


def test_spare_capacity_is_padding(backend):
    roomy = sl.Dim(3, capacity=5, name="roomy")
    x = tensor([2.0, 3.0, 1.0, 9.0, -9.0], roomy)
    close(array(sl.sort(x, axis=roomy)[0])[:3], [1, 2, 3])
    close(array(sl.reverse_sequence(x, axis=roomy))[:3], [1, 3, 2])
    close(array(sl.concat((x, roomy), (x, roomy))[0])[:6], [2, 3, 1] * 2)
    close(sl.scatter(x, indices=sl.range_over_dim(roomy) % 2, indices_dim=roomy, out_dim=sl.Dim(2)), [3, 3])
    close(sl.pack_padded(x, dims=[roomy])[0], [2, 3, 1])


def test_adding_to_a_difference(backend):
    batch, time = ragged([5, 1])
    other = sl.Dim(tensor([1, 2], batch, device="cpu"), name="other")
    short = time - 2
    for dim, sizes in [(short + other, [4, 2]), (other + short, [4, 2]), (other - short, [0, 2]), (short + 1, [4, 1])]:
        close(dim.get_size_tensor(), sizes)
    assert short + other - other == (other + short).sub_left(other) == -(-short) == short  # noqa: B002
    assert (short + short, short - 1, short + 2, other + -short) == (2 * short, time - 3, time, other - short)


def test_a_difference_whose_minuend_cancels_is_zero(backend):
    batch, a = ragged([7, 1])
    b, unknown = sl.Dim(tensor([3, 4], batch, device="cpu"), name="b"), sl.Dim(None)
    nothing, late, constant = b - (a + b), (b - unknown) + 1, sl.Dim(None)
    below = (b - constant) + a
    unknown.declare_same_as(a + b)
    constant.declare_same_as(b + 2)
    for dim in [nothing + 1, 1 + nothing, late, (0 - a) + 1, nothing * nothing + 1, 1 * nothing + 1, 1 - nothing]:
        close(dim.get_size_tensor(), [1, 1])
    for dim in [nothing + a, a - nothing, below]:
        close(dim.get_size_tensor(), [7, 1])


@pytest.mark.parametrize("lengths", [[5, 6], [5, 2]])
def test_splitting_cuts_off_a_rest_in_any_batch(backend, lengths):
    (batch, time), two = ragged(lengths), sl.Dim(2)
    x = sl.expand_dim(sl.range_over_dim(time), batch)
    pairs = sl.split_dims(x, axis=time, dims=(time // 2, two))
    close(sl.reduce_sum(pairs, axis=[time // 2, two]), [sum(range(n // 2 * 2)) for n in lengths])


def test_shifting_by_a_dim(backend):
    x = tensor([1.0, 2.0, 3.0, 4.0], FOUR)
    close(sl.shift_right(x, axis=FOUR, pad_value=9.0, amount=sl.Dim(2)), [9, 9, 1, 2])
    close(sl.shift_left(x, axis=FOUR, pad_value=9.0, amount=sl.Dim(2)), [3, 4, 9, 9])


@pytest.mark.parametrize("kind", ["logits", "log-probs", "probs"])
@pytest.mark.parametrize("dense", [False, True])
def test_cross_entropy_refuses_targets_along_another_time(backend, kind, dense):
    batch, time = ragged([3, 2])
    other = sl.Dim(tensor([1, 2], batch, device="cpu"), name="other")
    target = sl.zeros([batch, other, FOUR]) if dense else sl.zeros([batch, other], sparse_dim=FOUR, dtype="int32")
    with pytest.raises(sl.errors.DimError, match="but targets along 'other'"):
        sl.cross_entropy(estimated=sl.ones([batch, time, FOUR]), target=target, axis=FOUR, estimated_type=kind)


def test_transposed_conv_in_two_dims(backend):
    height, width, one, out, *sizes = (sl.Dim(n) for n in (2, 3, 1, 1, 2, 2))
    x, weights = np.arange(6.0).reshape(2, 3), np.array([[1.0, 2.0], [3.0, 4.0]])
    y, dims = sl.transposed_conv(
        tensor(x[None], one, height, width),
        in_dim=one,
        out_dim=out,
        in_spatial_dims=[height, width],
        filter=tensor(weights[None, None], one, out, *sizes),
        filter_size=sizes,
        padding="valid",
    )
    assert dims == [height * 2, width * 2]
    close(y, [np.kron(x, weights)])


def test_log_mel_of_a_tone_and_of_silence(backend):
    samples, channel, mels = sl.Dim(1600), sl.Dim(1), sl.Dim(20)
    peak = 700 * ((1 + 8000 / 700) ** (8 / 21) - 1)  # Of the eighth filter.
    for amplitude in (1, 0):
        audio = tensor(
            amplitude * np.sin(np.arange(1600)[:, None] * 2 * np.pi * peak / 16000),
            samples,
            channel,
            feature_dim=channel,
        )
        features, frames = sl.audio.log_mel_filterbank_from_raw(audio, in_spatial_dim=samples, out_dim=mels)
        assert (features.dims, frames.dimension) == ((frames, mels), 8)
        assert (array(features).argmax(1) == 7).all() if amplitude else np.allclose(array(features), -10)


def test_distributed_statistics_cover_all_processes(backend, monkeypatch):
    batch, time = ragged([3, 1])
    x, dims = tensor([[1.0, 2.0, 3.0], [6.0, 9.0, 9.0]], batch, time), [batch, time]
    close(sl.reduce_sum(x, axis=dims, distributed=True), 12)
    # A second process with the same batch.
    monkeypatch.setattr(type(x.backend), "sum_over_processes", lambda _, raw: raw * 2)
    close(sl.reduce_sum(x, axis=dims, distributed=True), 24)
    close(sl.num_elements_of_shape(dims, distributed=True), 8)
    mean, variance = sl.moments(x, dims, correction=1, distributed=True)
    close(mean, 3)
    close(variance, np.var([1, 2, 3, 6] * 2, ddof=1))


def test_unsigned_integers_are_rounded_up(backend):
    assert array(sl.ceil_divide(tensor([5, 4, 0], sl.Dim(3), dtype="uint8"), 2)).tolist() == [3, 2, 0]


def test_integer_logits_count_as_floats(backend):
    classes = sl.Dim(2)
    loss = sl.cross_entropy(estimated=tensor([1, 3], classes), target=tensor(0), axis=classes, estimated_type="logits")
    close(loss, np.log1p(np.exp(2)))


def test_a_truncated_normal_without_deviation_is_its_mean(backend):
    close(sl.random_truncated_normal([sl.Dim(2)], mean=0.5, stddev=0.0, minval=0.0, maxval=1.0), [0.5, 0.5])
