"""A mistake raises an error that names the call and the cause."""

import pytest

import seqloom as sl
from seqloom.errors import ArgumentError, DimError, DTypeError
from tests.core.registry.inputs import CLASSES, FEATURE

TWO = sl.Dim(2, name="two")


def scatter(d, **options):
    return sl.scatter(d.x, **{"indices": d.labels, "indices_dim": d.time, **options})


def durations(d, **options):
    return sl.ctc_durations_from_path(path=d.labels, path_spatial_dim=d.time, **{"blank_index": 0, **options})


def conv(d, op=sl.conv, **options):
    dims = {"in_dim": FEATURE, "out_dim": CLASSES, "in_spatial_dims": [d.time], "filter_size": [TWO]}
    return op(d.x, **{"filter": sl.ones([CLASSES, FEATURE, TWO]), "padding": "same", **dims, **options})


def pool(d, **options):
    return sl.pool1d(d.x, **{"mode": "max", "pool_size": 2, "in_spatial_dim": d.time, **options})


def log_mel(d, **options):
    return sl.audio.log_mel_filterbank_from_raw(d.signal, in_spatial_dim=d.time, out_dim=TWO, **options)


MISTAKES = [
    (ArgumentError, "scatter got mode='avg'", lambda d: scatter(d, mode="avg")),
    (DTypeError, "scatter needs integer indices", lambda d: scatter(d, indices=d.signal)),
    (DimError, "scatter needs an out_dim", lambda d: scatter(d, indices=d.counts)),
    (DimError, "scatter needs the dim 'other'", lambda d: scatter(d, indices_dim=d.other)),
    (DimError, "in one indices_dim", lambda d: scatter(d, indices_dim=[d.batch, d.time], mode="argmax")),
    (DimError, "gather needs an axis", lambda d: sl.gather(d.x, indices=d.counts)),
    (DimError, "top_k cannot take 5 of the 4", lambda d: sl.top_k(d.x, axis=FEATURE, k=5)),
    (DimError, "sort needs the dim 'classes'", lambda d: sl.sort(d.x, axis=CLASSES)),
    (ArgumentError, "side='up'", lambda d: sl.search_sorted(d.x, d.y, axis=FEATURE, side="up")),
    (DimError, "reshape cannot read the 4 entries", lambda d: sl.reshape(d.x, [FEATURE], [CLASSES])),
    (DimError, "allow_shrink", lambda d: sl.replace_dim_v2(d.x, in_dim=FEATURE, out_dim=TWO, allow_shrink=False)),
    (DimError, "allow_expand", lambda d: sl.replace_dim_v2(d.x, in_dim=FEATURE, out_dim=CLASSES, allow_expand=False)),
    (DimError, "allow_broadcast=True", lambda d: sl.concat((d.x, d.time), (d.signal, d.time))),
    (DimError, "lerp got operands", lambda d: sl.lerp(d.x, d.memory, 0.5)),
    (DimError, "one size for all", lambda d: sl.window(d.x, spatial_dim=d.time, window_dim=d.other)),
    (ArgumentError, "window_left=2", lambda d: sl.window(d.x, spatial_dim=d.time, window_dim=TWO, window_left=2)),
    (DTypeError, "integer repeats", lambda d: sl.repeat(d.x, in_spatial_dim=d.time, repeats=d.signal)),
    (ArgumentError, "enforce_sorted", lambda d: sl.pack_padded(d.x, dims=[d.batch, d.time], enforce_sorted=True)),
    (DimError, "exactly one dim with a size per sequence", lambda d: sl.packed_flat_content(d.x * d.memory)),
    (
        DimError,
        "add up to 10",
        lambda d: sl.pack_import(sl.zeros([TWO]), batch_dim=d.batch, spatial_dim=d.time, packed_dim=TWO),
    ),
    (ArgumentError, "can be distributed", lambda d: sl.reduce(d.x, mode="max", axis=d.time, distributed=True)),
    (DimError, "reduce_out cannot split", lambda d: sl.reduce_out(d.x, mode="max", num_pieces=3)),
    (DimError, "needs labels with a sparse dim", lambda d: sl.smooth_one_hot(d.counts, label_prob=0.9)),
    (DimError, "which has fewer dims", lambda d: sl.scaled_gradient(d.signal, d.x)),
    (DimError, "differentiates a scalar", lambda d: sl.gradient(d.x, d.x)),
    (ArgumentError, "blank_index=5", lambda d: durations(d, blank_index=5)),
    (DimError, "number of labels", lambda d: durations(d, targets_spatial_dim=d.other + 9)),
    (
        ArgumentError,
        "from 4 up for fft_length",
        lambda d: sl.stft(d.signal, in_spatial_dim=d.time, frame_step=1, frame_length=4, fft_length=2),
    ),
    (ArgumentError, "no explicit state", lambda d: sl.random_normal([TWO], explicit_state=d.amount)),
    (ArgumentError, "same values in each call", lambda d: sl.random_normal([TWO], seed=1, static=False)),
    (ArgumentError, "need a maxval", lambda d: sl.random_uniform([TWO], dtype="int32")),
    (DimError, "other dims of", lambda d: sl.random_choice_with_replacement([TWO], probs=d.x, axis=FEATURE)),
    (DimError, "reduce_sum got the same dim twice", lambda d: sl.reduce_sum(d.x, axis=[d.time, d.time])),
    (DimError, "merge_dims got the same dim twice", lambda d: sl.merge_dims(d.x, dims=[FEATURE, FEATURE])),
    (DimError, "softmax needs Dim for axis", lambda d: sl.softmax(d.x, axis=[d.time, FEATURE])),
    (DTypeError, "for indices, but got 1.5", lambda d: sl.gather(d.x, indices=1.5, axis=d.time)),
    (DTypeError, "for padding, but got .1.", lambda d: sl.pad(d.x, axes=[d.time], padding=[1])),
    (DTypeError, "pad cannot fill .* with 0.5", lambda d: sl.pad(d.counts, axes=[d.time], padding=[(0, 1)], value=0.5)),
    (ArgumentError, "shift_left needs .* amount", lambda d: sl.shift_left(d.x, axis=d.time, pad_value=0, amount=-1)),
    (ArgumentError, "shift_right needs .* amount", lambda d: sl.shift_right(d.x, axis=d.time, pad_value=0, amount=-1)),
    (DimError, "has 6 entries, into .* which hold 2", lambda d: sl.split_dims(d.x, axis=d.time, dims=[TWO])),
    (
        DimError,
        "has 6 entries, into .* which hold 8",
        lambda d: sl.split_dims(d.signal, axis=d.time, dims=[TWO, FEATURE], pad_to_multiples=False),
    ),
    (DimError, "squeeze removes .* is 6 wide", lambda d: sl.squeeze(d.x, d.time)),
    (ArgumentError, "a frame -1 times", lambda d: sl.repeat(d.x, in_spatial_dim=d.time, repeats=-1)),
    (DimError, "masked_select needs the dim 'two'", lambda d: sl.masked_select(d.x, mask=d.mask, dims=[TWO])),
    (ArgumentError, "from 0 up for padding", lambda d: pool(d, padding=-1)),
    (ArgumentError, "from 1 up for strides", lambda d: pool(d, strides=0)),
    (ArgumentError, "padding='full'", lambda d: pool(d, padding=["full"])),
    (DimError, "into 2 groups", lambda d: conv(d, groups=2)),
    (DimError, "a bias with just the dim 'classes'", lambda d: conv(d, bias=d.vector)),
    (DimError, "but the filter has dims", lambda d: conv(d, sl.transposed_conv, filter=sl.ones([CLASSES, TWO]))),
    (ArgumentError, "cannot draw from 2.0 up to 1", lambda d: sl.random_uniform([TWO], minval=2.0)),
    (ArgumentError, "a seed from 0 up", lambda d: sl.random_normal([TWO], seed=-1)),
    (
        DimError,
        "estimates along 'time'.*targets along 'other'",
        lambda d: sl.cross_entropy(estimated=d.logits, target=d.targets, axis=CLASSES, estimated_type="logits"),
    ),
    (ArgumentError, "from 0 to 1 for smoothing", lambda d: sl.label_smoothing(d.labels, 10)),
    (DimError, "the distribution has dims", lambda d: sl.label_smoothing(d.x, 0.1, axis=TWO)),
    (
        ArgumentError,
        "exclude_labels=9",
        lambda d: sl.label_smoothed_log_prob_gradient(d.logits, 0.1, exclude_labels=[9]),
    ),
    (ArgumentError, "at least one sample", lambda d: log_mel(d, window_len=1e-6)),
    (DTypeError, "needs floats", lambda d: sl.set_requires_gradient(d.counts)),
    (ArgumentError, "1 entries has none at 1", lambda d: sl.TensorArray(d.x).push_back(d.x)[1]),
    (ArgumentError, "must return .y, state.", lambda d: sl.scan(spatial_dim=FEATURE, xs=d.x, body=lambda x, _: x)),
    (
        ArgumentError,
        "must be nested alike",
        lambda d: sl.nested.where_nested({"h": d.x}, {"c": d.x}, condition=d.amount > 0),
    ),
]


@pytest.mark.parametrize(("kind", "message", "call"), MISTAKES, ids=[message for _, message, _ in MISTAKES])
def test_mistake(d, kind, message, call):
    with pytest.raises(kind, match=message):
        call(d)


@pytest.mark.parametrize("shift", [2, -9])
def test_an_index_beyond_the_bins_is_named(d, device, shift):
    if device != "cpu":
        pytest.skip("Only the host checks indices.")
    with pytest.raises(DimError, match=r"scatter got the index -?\d, but those of 'two'\(2\) go from 0 to 1"):
        scatter(d, indices=d.counts + shift, out_dim=TWO)


def test_a_failed_check_of_durations_can_only_warn(d):
    with pytest.warns(UserWarning, match="4 paths whose number of labels"):
        durations(d, targets_spatial_dim=d.other + 9, stop_on_failed_check=False)


@pytest.mark.parametrize("op", [sl.ctc_loss, sl.ctc_best_path])
def test_a_blank_among_the_targets_warns(d, device, op):
    if device != "cpu":
        pytest.skip("Only the host checks labels.")
    dims = {"input_spatial_dim": d.time, "targets_spatial_dim": d.other}
    with pytest.warns(UserWarning, match="label 1, which is the blank") as caught:
        op(logits=d.logits, targets=d.targets * 0 + 1, blank_index=1, **dims)
    assert caught[0].filename == __file__
