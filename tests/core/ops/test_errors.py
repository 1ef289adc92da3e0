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
        "frame_length from 1 to fft_length",
        lambda d: sl.stft(d.signal, in_spatial_dim=d.time, frame_step=1, frame_length=4, fft_length=2),
    ),
    (ArgumentError, "no explicit state", lambda d: sl.random_normal([TWO], explicit_state=d.amount)),
    (ArgumentError, "same values in each call", lambda d: sl.random_normal([TWO], seed=1, static=False)),
    (ArgumentError, "need a maxval", lambda d: sl.random_uniform([TWO], dtype="int32")),
    (DimError, "other dims of", lambda d: sl.random_choice_with_replacement([TWO], probs=d.x, axis=FEATURE)),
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
