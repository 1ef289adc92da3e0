"""Linear layers, convolutions, norms and the other small modules, against their formulas."""

import numpy as np
import pytest

import seqloom as sl
from seqloom.errors import BackendError, DimError
from tests.core.nn import formulas
from tests.core.nn.support import FEATURE, HIDDEN, LABELS, Batch, assert_close, randomize, training, values


def grouped(x, w, axes):
    return formulas.standardized(x.reshape(len(x), 2, -1), axes).reshape(x.shape) * w["scale"] + w["bias"]


LAYERS = {
    "Linear": (lambda: sl.Linear(FEATURE, HIDDEN), None, formulas.linear),
    "square Linear": (lambda: sl.Linear(FEATURE, FEATURE, with_bias=False), None, formulas.linear),
    "LayerNorm": (lambda: sl.LayerNorm(FEATURE), None, formulas.layer_norm),
    "RMSNorm": (lambda: sl.RMSNorm(FEATURE, with_bias=True), None, formulas.rms_norm),
    "BatchNorm": (lambda: sl.BatchNorm(FEATURE), None, formulas.batch_norm),
    "GroupNorm": (lambda: sl.GroupNorm(FEATURE, num_groups=2), None, lambda x, w: grouped(x, w, 2)),
    "GroupNormSpatial": (
        lambda: sl.GroupNormSpatial(FEATURE, num_groups=2),
        "spatial_dim",
        lambda x, w: grouped(x, w, (0, 2)),
    ),
    "Normalize": (
        lambda: sl.Normalize(param_dims=FEATURE, epsilon=0.1),
        "axis",
        lambda x, w: formulas.standardized(x, 0, 0.1) * w["scale"] + w["bias"],
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layer(backend, name):
    build, keyword, formula = LAYERS[name]
    batch, layer = Batch(), build()
    w = randomize(layer)
    result = layer(batch.x, **{keyword: batch.time} if keyword else {})
    assert result.dims == (batch.batch, batch.time, result.feature_dim)
    batch.assert_rows(result, [formula(x, w) for x in batch.rows])


def test_embedding(backend):
    batch, embedding = Batch(), sl.Embedding(LABELS, HIDDEN)
    w = randomize(embedding)
    batch.assert_rows(embedding(batch.labels), [w["weight"][labels] for labels in batch.label_rows])
    with pytest.raises(DimError, match="different Dim"):
        embedding(sl.set_sparse_dim(batch.labels, sl.Dim(5, name="labels")))


@pytest.mark.parametrize(("out_dim", "groups", "strides"), [(HIDDEN, 2, 2), (FEATURE, None, 1), (FEATURE, 6, 3)])
def test_conv1d(backend, out_dim, groups, strides):
    batch, conv = Batch(), sl.Conv1d(FEATURE, out_dim, 4, padding="same", groups=groups, strides=strides)
    w = randomize(conv)
    result, time = conv(batch.x, in_spatial_dim=batch.time)
    assert result.dims == (batch.batch, out_dim, time)
    batch.assert_rows(result, [formulas.conv(x, w, strides) for x in batch.rows], time)


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("transposed", [False, True])
def test_convolutions_along_several_dims(backend, count, transposed):
    batch, sides = Batch(), [sl.Dim(3, name="rows"), sl.Dim(2, name="columns")][: count - 1]
    channels, window, strides = sl.Dim(6 // [1, 3, 6][count - 1]), (3, 2, 1)[:count], (2, 1, 1)[:count]
    cls = getattr(sl, f"{'Transposed' * transposed}Conv{count}d")
    conv = cls(channels, HIDDEN, window, padding="valid" if transposed else "same", strides=strides)
    w, x = randomize(conv), sl.split_dims(batch.x, axis=FEATURE, dims=[*sides, channels])
    result, dims = conv(x, in_spatial_dims=[batch.time, *sides]) if sides else conv(x, in_spatial_dim=batch.time)
    dims, formula = dims if sides else [dims], formulas.transposed_conv if transposed else formulas.conv
    expected = [formula(row.reshape(len(row), *(d.dimension for d in x.dims[2:])), w, strides) for row in batch.rows]
    batch.assert_rows(result.copy_transpose([batch.batch, *dims, HIDDEN]), expected, dims[0])


@pytest.mark.parametrize(
    ("options", "masked", "ddof"),
    [({}, True, 0), ({"use_mask": False}, False, 1), ({"distributed": True}, True, 0)],
)
def test_batch_norm_in_training(backend, options, masked, ddof):
    batch, norm = Batch(), sl.BatchNorm(FEATURE, momentum=0.25, **options)
    w, frames = randomize(norm), np.concatenate(batch.rows if masked else batch.padded)
    with training():
        result = norm(batch.x)
    statistics = {"running_mean": frames.mean(0), "running_variance": frames.var(0)}
    batch.assert_rows(result, [formulas.batch_norm(x, w | statistics) for x in batch.rows])
    assert_close(norm.running_mean, 0.75 * w["running_mean"] + 0.25 * frames.mean(0))
    assert_close(norm.running_variance, 0.75 * w["running_variance"] + 0.25 * frames.var(0, ddof=ddof))


def test_batch_norm_without_running_statistics(backend):
    batch, norm = Batch(), sl.BatchNorm(FEATURE, affine=False, track_running_stats=False)
    assert not list(norm.parameters())
    expected = formulas.standardized(np.concatenate(batch.rows), 0, 1e-3)
    batch.assert_rows(norm(batch.x), np.split(expected, np.cumsum(batch.lengths)[:-1]))


@pytest.mark.parametrize("build", [sl.BatchNorm, lambda dim: sl.RunningMean(dim, alpha=0.5)])
def test_a_batch_without_frames_leaves_running_statistics_alone(backend, build):
    module = build(FEATURE)
    w = randomize(module)
    with training():
        module(Batch((0, 0)).x)
    for name, parameter in module.named_parameters():
        assert_close(parameter, w[name])


def test_running_mean(backend):
    batch = Batch()
    prior = sl.RunningMean(FEATURE, alpha=0.25, is_prob_distribution=True)
    assert_close(prior(batch.x), np.full(6, 1 / 6))
    with training():
        assert_close(prior(batch.x), 0.75 / 6 + 0.25 * np.concatenate(batch.rows).mean(0))
    always = sl.RunningMean(FEATURE, alpha=1.0, update_only_in_train=False)
    assert_close(always(batch.x), np.concatenate(batch.rows).mean(0))


@pytest.mark.parametrize("points", [{0.5: 1e-3, -1: 2, 0: -1}, {0: 3}])
def test_piecewise_linear(backend, points):
    batch, known = Batch(), np.array(sorted(points.items())).T
    batch.assert_rows(sl.PiecewiseLinear(points)(batch.x), [np.interp(x, *known) for x in batch.rows])


@pytest.mark.parametrize("points", [{1: 5}, {1: 5, 3: 7}])
def test_a_piecewise_linear_function_keeps_nan(backend, points):
    x = sl.convert_to_tensor(np.float32([np.nan, -np.inf, np.inf]), dims=[sl.Dim(3, name="points")])
    np.testing.assert_array_equal(values(sl.PiecewiseLinear(points)(x)), [np.nan, 5, max(points.values())])


def test_the_scheduler_follows_the_step(backend):
    scheduler = sl.PiecewiseLinearStepwiseScheduler({10: 1, 20: 3})
    for step, expected in [(0, 1), (10, 1), (15, 2), (99, 3)]:
        sl.init_train_step_run_ctx(step=step)
        assert_close(scheduler(), expected)


@pytest.mark.parametrize("keeps_dtype", [True, False])
def test_mixed_precision(training_backend, keeps_dtype):
    batch, linear = Batch(), sl.Linear(FEATURE, FEATURE)
    w, norms = randomize(linear), [sl.LayerNorm(FEATURE), sl.GroupNorm(FEATURE, num_groups=2)]
    with sl.amp.set_amp_policy_ctx("bfloat16"), sl.switches_ctx(module_output_keeps_dtype=keeps_dtype):
        low, labels = sl.amp.amp_cast_compute(batch.x, batch.labels)
        results = [linear(batch.x), *(norm(low) for norm in norms)]
        assert (low.dtype, labels.dtype, sl.amp.amp_cast_float32(low).dtype) == ("bfloat16", "int32", "float32")
        assert sl.amp.get_amp_policy() == sl.amp.AmpPolicy("bfloat16")
    assert {result.dtype for result in results} == {"bfloat16" if keeps_dtype else "float32"}
    assert linear(batch.x).dtype == "float32" and sl.amp.amp_cast_compute(batch.x) is batch.x
    batch.assert_rows(results[0], [formulas.linear(x, w) for x in batch.rows], tolerance=0.03)
    assert not np.array_equal(values(results[0]), values(linear(batch.x)))


def test_numpy_has_no_mixed_precision():
    with pytest.raises(BackendError, match="'numpy' has no mixed precision"), sl.amp.set_amp_policy_ctx("float16"):
        pass
