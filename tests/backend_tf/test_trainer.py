"""What is particular to training on TensorFlow: tracing and its fallback, precision, and running out of memory."""

import numpy as np
import pytest
import tensorflow as tf

import seqloom as sl
from seqloom.errors import BackendError, ConfigError, DimError, RunContextError
from seqloom.training import read_safetensors
from seqloom_engine import RunStopped
from tests.engine.toy import B0, W0, Line, assert_close, flat, static, stop_at

FALLBACK = "The step runs eagerly"


def squared_error(model, extern_data):
    error = model(extern_data["x"]) - extern_data["y"]
    return error * error


def test_a_step_is_traced_once_for_all_batches_and_epochs(toy, capsys):
    def train_step(model, extern_data):
        ctx = sl.get_run_ctx()
        calls.append((ctx.train_flag, sl.is_executing_eagerly()))
        squared_error(model, extern_data).mark_as_loss("sq")
        (ctx.epoch * 100 + ctx.step).mark_as_loss("place", as_error=True)

    calls = []
    engine = toy.train(train_step=train_step, dev=static(toy.seqs))
    assert calls == [(True, False), (False, False)] and FALLBACK not in capsys.readouterr().out
    assert_close(toy.saved(2), toy.by_hand()[0])
    assert engine.history[2].scores["train_loss_place"] == 200 + np.mean([4, 5, 6, 7])


@pytest.mark.parametrize("strict", [True, False])
def test_a_step_that_cannot_be_traced_warns_once_and_runs_eagerly(toy, capsys, strict):
    def train_step(model, extern_data):
        squared_error(model, extern_data).mark_as_loss("sq", scale=2 if sl.get_run_ctx().epoch > 2 else 1)

    with sl.switches_ctx(strict_tensor_bool=strict):
        toy.train(train_step=train_step)
    output = capsys.readouterr().out
    assert output.count(FALLBACK) == 1 and f"({__file__}, line {train_step.__code__.co_firstlineno + 1})" in output
    assert_close(toy.saved(2), toy.by_hand()[0])


def test_dropout_is_the_same_traced_and_eager(toy):
    def train_step(model, extern_data):
        sl.dropout(squared_error(model, extern_data), 0.5).mark_as_loss("sq")

    traced, eager = (
        flat(toy.train(train_step=train_step, model=None, trace=trace).trainer.get_weights()) for trace in (True, False)
    )
    assert_close(traced, eager)
    assert not np.allclose(traced, toy.by_hand()[0])


def test_a_fault_in_the_running_graph_gets_seqloom_s_message(toy, capsys, device):
    if device != "cpu":
        pytest.skip("on a GPU, TensorFlow does not check indices")

    def train_step(model, extern_data):
        index = sl.cast(extern_data["y"] * 0.0 + 7, "int32")
        sl.gather(model.weight, indices=index, axis=toy.features).mark_as_loss("picked")

    with pytest.raises(DimError, match="got the index 7"):
        toy.train(train_step=train_step)
    assert FALLBACK not in capsys.readouterr().out


def test_a_loss_without_parameters_is_refused(toy):
    with pytest.raises(RunContextError, match="depends on a trainable parameter"):
        toy.train(train_step=lambda extern_data: extern_data["y"].mark_as_loss("y"))


def test_a_complex_parameter_is_refused(toy):
    def get_model():
        model = Line(toy.features)
        model.phase = sl.Parameter([], dtype="complex64")
        return model

    with pytest.raises(BackendError, match="complex parameter phase"):
        toy.train(get_model=get_model)


def test_a_hook_can_thaw_and_freeze_parameters(toy):
    def epoch_start(epoch, model):
        model.weight.trainable, model.bias.trainable = epoch == 3, epoch < 3

    toy.train(epoch_start=epoch_start, num_epochs=3)
    first, second = toy.saved(2), toy.saved(3)
    assert (first[:3] == W0).all() and first[3] != np.float32(B0)
    assert (second[:3] != W0).all() and second[3] == first[3]


def test_tags_pass_through_a_graph(toy, capsys):
    toy.train()
    data = static([{**seq, "name": np.array(f"é{i}")} for i, seq in enumerate(toy.seqs)])
    declared = toy.config()["extern_data"] | {"name": {"dims": [sl.batch_dim], "dtype": "string"}}

    def forward_step(extern_data):
        for key in ("seq_tag", "name"):
            extern_data[key].mark_as_output(key)

    outputs = toy.forward(forward_step=forward_step, forward_data=data, extern_data=declared).outputs["seq-3"]
    assert (outputs["seq_tag"].raw_tensor, outputs["name"].raw_tensor) == ("seq-3", "é3")
    assert FALLBACK not in capsys.readouterr().out


def test_a_graph_that_runs_out_of_memory_is_split(toy, capsys):
    def train_step(model, extern_data):
        # With more than two sequences, this asks for more bytes than a 64-bit address can reach.
        size = tf.where(sl.batch_dim.get_dim_value() > 2, tf.constant(2**59, tf.int64), 1)
        zero = tf.reduce_sum(tf.fill([size], tf.reduce_sum(extern_data["y"].raw_tensor) * 0))
        (squared_error(model, extern_data) + sl.convert_to_tensor(zero)).mark_as_loss("sq", use_normalized_loss=True)

    toy.train(train_step=train_step, max_seqs=4, accum_grad_multiple_step=2)
    output = capsys.readouterr().out
    assert "Out of memory with 4 sequences" in output and FALLBACK not in output
    assert_close(toy.saved(2), toy.by_hand(batches=[toy.seqs[:4], toy.seqs[4:]], normalized=True, accumulate=2)[0])


class LinearLine(Line):
    def __call__(self, x):
        y = sl.matmul(x, self.weight, reduce=self.features)
        self.product_dtype = y.dtype
        return y + self.bias


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_mixed_precision_keeps_the_parameters_in_float32(toy, dtype):
    scaler = {"grad_scaler": {"init_scale": 64}} if dtype == "float16" else {}
    model = toy.train(get_model=lambda: LinearLine(toy.features), mixed_precision=dtype, **scaler).trainer.model
    assert (model.product_dtype, model.weight.dtype) == (dtype, "float32")
    np.testing.assert_allclose(toy.saved(2), toy.by_hand()[0], atol=5e-3)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-8), ("bfloat16", 2e-2)])
def test_default_float_dtype(toy, dtype, tolerance):
    assert toy.train(default_float_dtype=dtype).trainer.model.weight.dtype == dtype
    np.testing.assert_allclose(toy.saved(2), toy.by_hand()[0], atol=tolerance)


def test_the_loss_scale_backs_off_grows_and_is_resumed(toy):
    # The first update overflows and is skipped. After each three good ones, the scale doubles.
    scaler = {"init_scale": 2.0**24, "backoff_factor": 2.0**-20, "growth_interval": 3}
    options = {"get_model": lambda: LinearLine(toy.features), "mixed_precision": "float16", "grad_scaler": scaler}
    toy.train(**options)
    assert read_safetensors(toy.path(2, ".opt")).arrays["grad_scaler.state"].tolist() == [2**6, 1]
    pairs = [toy.seqs[i : i + 2] for i in range(0, 7, 2)]
    np.testing.assert_allclose(toy.saved(2), toy.by_hand(1, batches=pairs[1:] + pairs)[0], atol=1e-3)

    def state(prefix, **more):
        trainer = toy.train(model=str(toy.folder / prefix), accum_grad_multiple_step=2, **options, **more).trainer
        return flat(trainer.get_weights()).tolist(), trainer.updater.scaler

    with pytest.raises(RunStopped):
        state("cut", **stop_at(5))
    assert state("cut") == state("whole")


def test_devices_that_are_not_there(toy):
    with pytest.raises(BackendError, match="needs cuda:99, but TensorFlow sees"):
        toy.train(device="cuda:99")
    with pytest.raises(ConfigError, match='must be "cpu"'):
        toy.train(device="abacus")


def test_distributed_training_without_a_cluster_says_how_to_start_one(toy):
    with pytest.raises(ConfigError, match="TF_CONFIG is not set"):
        toy.train(distributed={})
