"""Losses, outputs and the train flag."""

import numpy as np
import pytest

import seqloom as sl
from seqloom import Dim, Tensor, TensorDict
from seqloom.errors import DimError, RunContextError
from seqloom.tensor import packed
from tests.core.test_dim import ragged, sizes, values

DATA = np.array([[1, 2, 3], [4, np.nan, np.nan]], "float32")


def frames():
    x = sl.convert_to_tensor(DATA, dims=[sl.batch_dim, Dim(None, name="time")])
    x.dims[1].dyn_size_ext = ragged([3, 1], sl.batch_dim).dyn_size_ext
    return x


@pytest.mark.parametrize("store", [sl.identity, packed])
def test_the_objective_sums_scaled_losses_over_real_frames(backend, store):
    sl.init_train_step_run_ctx()
    x, ctx = store(frames()), sl.get_run_ctx()
    x.mark_as_loss("summed", scale=2.0)
    x.mark_as_loss("mean", use_normalized_loss=True)
    x.mark_as_loss("custom", use_normalized_loss=True, custom_inv_norm_factor=sl.ones([sl.batch_dim]))
    (x > 2).mark_as_loss("error", as_error=True)
    x.mark_as_loss("off", scale=0.0)
    assert float(values(ctx.total_loss())) == 2 * 10 + 10 / 4 + 10 / 2
    assert float(values(ctx.losses["error"].get_mean_loss())) == 2 / 4
    assert int(values(ctx.losses["summed"].get_inv_norm_factor())) == 4


def test_a_batch_of_empty_sequences_has_the_mean_loss_zero(backend):
    sl.init_train_step_run_ctx()
    batch = Dim(2)
    sl.ones([batch, ragged([0, 0], batch)]).mark_as_loss("nothing", use_normalized_loss=True)
    assert float(values(sl.get_run_ctx().total_loss())) == 0


def test_the_train_flag_can_be_overridden_for_one_function():
    sl.init_train_step_run_ctx(step=7, epoch=2)
    ctx, x = sl.get_run_ctx(), sl.ones([Dim(100)])
    with ctx.train_flag_ctx(False, func=sl.dropout):
        assert ctx.train_flag and sl.dropout(x, 0.5) is x
    with ctx.train_flag_ctx(False):
        assert not ctx.train_flag and not ctx.is_train_flag_enabled(func=sl.dropout)
    assert set(values(sl.dropout(x, 0.5))) == {0, 2}
    assert (int(values(ctx.get_step_tensor())), int(values(ctx.get_epoch_tensor()))) == (7, 2)


def test_outputs_have_the_batch_first_and_then_the_time(backend):
    x, feature, ctx = frames(), Dim(2), sl.get_run_ctx()
    (sl.ones([feature]) * x).mark_as_default_output()
    x.mark_as_output("by_time", shape=x.dims[::-1])
    ctx.mark_as_output(x.raw_tensor, "raw")
    assert ctx.outputs["output"].dims == (*x.dims, feature)
    np.testing.assert_array_equal(values(ctx.outputs["by_time"]), DATA.T)
    assert ctx.outputs["raw"].batch_shape == (None, 3)


def test_expected_outputs_give_the_order_and_get_the_sizes(backend):
    x, time = frames(), Dim(None, name="declared")
    expected = TensorDict([Tensor("y", [time, sl.batch_dim], "float32"), Tensor("z", [sl.batch_dim], "int32")])
    sl.init_forward_step_run_ctx(expected_outputs=expected)
    x.mark_as_output("y")
    assert sl.get_run_ctx().outputs["y"].dims == x.dims[::-1] and sizes(time) == [3, 1]
    with pytest.raises(RunContextError, match=r"declares \['z'\]"):
        sl.get_run_ctx().check_outputs_complete()
    with pytest.raises(DimError, match="does not fit its entry"):
        sl.ones([sl.batch_dim]).mark_as_output("z")
    with pytest.raises(RunContextError, match="not among the model_outputs"):
        x.mark_as_output("other")


def test_mistakes_are_named():
    x = frames()
    with pytest.raises(RunContextError, match="outside a training step"):
        x.mark_as_loss("ce")
    with pytest.raises(DimError, match="no obvious order"):
        (x * sl.ones([Dim(2), Dim(3)])).mark_as_default_output()
    sl.init_train_step_run_ctx()
    x.mark_as_loss("fer", as_error=True)
    with pytest.raises(RunContextError, match="marked twice"):
        x.mark_as_loss("fer")
    with pytest.raises(RunContextError, match="no loss to train on"):
        sl.get_run_ctx().total_loss()
    with pytest.raises(RunContextError, match="in a training step"):
        x.mark_as_default_output()


def test_a_loss_needs_the_dims_that_its_lengths_run_over():
    sl.init_train_step_run_ctx()
    x = frames()
    by_position = sl.ones([x.dims[1]])
    with pytest.raises(DimError, match=r"the loss 'ce' has dims \('time'\[batch\]\), but without batch"):
        by_position.mark_as_loss("ce")
    with pytest.raises(DimError, match="the normaliser of 'ce'"):
        x.mark_as_loss("ce", custom_inv_norm_factor=by_position)
    assert not sl.get_run_ctx().losses


def test_a_raw_output_with_another_batch_size_is_refused(backend):
    sl.batch_dim.dyn_size_ext = sl.convert_to_tensor(2)
    with pytest.raises(DimError, match="the batch has 2 sequences"):
        sl.get_run_ctx().mark_as_output(sl.get_backend().from_numpy(DATA.T.copy()), "time_major")
    assert sl.batch_dim.width == 2
