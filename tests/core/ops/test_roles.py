"""The dtypes, sparse dims and feature dims of results, and which of them stay packed."""

import pytest

import seqloom as sl
from tests.core.registry.inputs import CLASSES, FEATURE

TWO, HALF = sl.Dim(2, name="two"), FEATURE // 2
TIME, NEW = "time", "the dim that the op returns"


def frames(op, x, d, **options):
    return op(x, in_spatial_dim=d.time, **options)


def scattered(d, source, mode):
    return sl.scatter(source, indices=d.labels, indices_dim=d.time, mode=mode)


# The call, and its result's dtype, feature dim and sparse dim.
ROLES = {
    "labels + 1": (lambda d: d.labels + 1, "int32", None, CLASSES),
    "labels - True": (lambda d: d.labels - True, "int32", None, CLASSES),
    "labels / 2": (lambda d: d.labels / 2, "float32", None, None),
    "x > y": (lambda d: d.x > d.y, "bool", FEATURE, None),
    "where": (lambda d: sl.where(d.mask, d.labels, 0), "int32", None, CLASSES),
    "safe_log": (lambda d: sl.safe_log(d.counts), "float32", None, None),
    "copy": (lambda d: sl.copy(d.mask), "bool", None, None),
    "reduce_sum": (lambda d: sl.reduce_sum(d.mask, axis=d.time), "int64", None, None),
    "reduce_max": (lambda d: sl.reduce_max(d.labels, axis=d.time), "int32", None, CLASSES),
    "reduce_mean": (lambda d: sl.reduce_mean(d.x, axis=d.time), "float32", None, None),
    "reduce_argmax": (lambda d: sl.reduce_argmax(d.x, axis=d.time), "int64", None, TIME),
    "reduce_out": (lambda d: sl.reduce_out(d.x, mode="max", num_pieces=2), "float32", HALF, None),
    "cumsum": (lambda d: sl.cumsum(d.mask, spatial_dim=d.time), "int32", None, None),
    "moments": (lambda d: sl.moments(sl.cast(d.x, "float16"), d.time)[1], "float32", None, None),
    "normalize": (lambda d: sl.normalize(sl.cast(d.x, "float16"), axis=FEATURE), "float16", FEATURE, None),
    "gather": (lambda d: sl.gather(d.logits, indices=d.labels), "float32", None, None),
    "scatter": (lambda d: scattered(d, d.x, "sum"), "float32", None, None),
    "scatter mean": (lambda d: scattered(d, d.counts, "mean"), "float32", None, None),
    "scatter argmax": (lambda d: scattered(d, d.x, "argmax"), "int32", None, TIME),
    "masked_select": (lambda d: sl.masked_select(d.x, mask=d.mask, dims=[d.time]), "float32", FEATURE, None),
    "pack_padded": (lambda d: sl.pack_padded(d.labels, dims=[d.batch, d.time]), "int32", None, CLASSES),
    "top_k values": (lambda d: sl.top_k(d.x, axis=FEATURE, k_dim=TWO)[0], "float32", TWO, None),
    "top_k indices": (lambda d: sl.top_k(d.x, axis=FEATURE, k=2)[1], "int64", None, FEATURE),
    "sort values": (lambda d: sl.sort(d.x, axis=FEATURE)[::2], "float32", NEW, None),
    "sort indices": (lambda d: sl.sort(d.x, axis=d.time)[1], "int64", None, TIME),
    "search_sorted": (lambda d: sl.search_sorted(d.signal, d.vector, axis=d.time), "int32", None, TIME),
    "concat features": (lambda d: sl.concat((d.x, FEATURE), (d.y, FEATURE)), "float32", None, None),
    "concat frames": (lambda d: sl.concat((d.x, d.time), (d.y, d.time)), "float32", FEATURE, None),
    "concat labels": (lambda d: sl.concat((d.labels, d.time), (d.targets, d.other)), "int32", None, CLASSES),
    "repeat": (lambda d: frames(sl.repeat, d.labels, d, repeats=d.counts), "int32", None, CLASSES),
    "reshape": (lambda d: sl.reshape(d.x, [FEATURE], [TWO, HALF]), "float32", None, None),
    "window": (lambda d: sl.window(d.x, spatial_dim=d.time, window_dim=TWO), "float32", FEATURE, None),
    "stft": (lambda d: frames(sl.stft, d.signal, d, frame_step=1, frame_length=2)[::2], "complex64", NEW, None),
    "log-mel": (
        lambda d: frames(
            sl.audio.log_mel_filterbank_from_raw, sl.cast(d.signal, "float64"), d, out_dim=TWO, sampling_rate=200
        ),
        "float64",
        TWO,
        None,
    ),
    "edit_distance": (
        lambda d: sl.edit_distance(d.labels, d.time, d.labels, d.time, dtype="int64"),
        "int64",
        None,
        None,
    ),
    "last position": (lambda d: sl.last_frame_position_of_dim(d.time), "int32", None, TIME),
    "count": (lambda d: sl.num_elements_of_shape([d.batch, d.time]), "int64", None, None),
    "merged range": (lambda d: sl.range_over_merged_dims([TWO, FEATURE]), "int32", None, TWO * FEATURE),
    "choice": (
        lambda d: sl.random_choice_with_replacement([TWO], probs=sl.ones([CLASSES]), axis=CLASSES),
        "int64",
        None,
        CLASSES,
    ),
}


@pytest.mark.parametrize("name", ROLES)
def test_roles(d, name):
    call, *expected = ROLES[name]
    result = call(d)
    result, new = result if isinstance(result, tuple) else (result, None)
    expected = [{TIME: d.time, NEW: new}.get(role, role) for role in expected]
    assert [result.dtype, result.feature_dim, result.sparse_dim] == expected


def test_order_of_new_axes(d):
    assert sl.sequence_mask(d.time).dims == (d.time, d.batch)
    assert sl.sequence_mask(d.x.dims).dims == (d.batch, d.time)
    assert sl.sequence_mask([d.time, d.other]).dims == (d.time, d.batch, d.other)
    assert sl.expand_dim(d.x, TWO).dims == (d.batch, d.time, TWO, FEATURE)
    assert sl.expand_dims(d.signal, [TWO, d.other]).dims == (d.batch, d.time, d.other, TWO)
    assert sl.scatter(d.signal, indices=d.counts, indices_dim=d.time, out_dim=[TWO, HALF]).dims == (d.batch, TWO, HALF)


def test_position_wise_results_stay_packed(d):
    x = sl.pack(d.x)
    results = [
        sl.sort(x, axis=FEATURE)[0],
        sl.cumsum(x, spatial_dim=FEATURE),
        sl.normalize(x, axis=FEATURE),
        sl.top_k_mask(x, axis=FEATURE, k=1),
        sl.scaled_gradient(x, 2.0),
        sl.label_smoothing(sl.pack(d.labels), 0.1),
        sl.audio.specaugment(x, spatial_dim=d.time, only_on_train=False),
    ]
    assert [sl.is_packed(result) for result in results] == [True] * len(results)
    assert not sl.is_packed(sl.unpack(x))
    assert not sl.is_packed(sl.reduce_sum(x, axis=d.time))
