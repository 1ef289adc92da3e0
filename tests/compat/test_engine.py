"""``returnn.torch``: the engine from Python, and the helpers around it."""

import threading

import numpy as np
import pytest

import returnn.frontend as rf
from returnn.config import Config, get_global_config, global_config_ctx
from returnn.datasets import init_dataset
from returnn.tensor import Dim, Tensor, TensorDict
from tests.engine.launcher import Launcher
from tests.engine.toy import Collect, Toy, assert_close, design, static

torch = pytest.importorskip("torch")

from returnn.__main__ import init_backend_engine  # noqa: E402
from returnn.torch.data import extern_data, tensor_utils  # noqa: E402
from returnn.torch.engine import Engine  # noqa: E402
from returnn.torch.frontend import TorchBackend, bridge  # noqa: E402
from returnn.torch.updater import wrap_user_blacklist_wd_modules  # noqa: E402
from returnn.torch.util import diagnose_gpu  # noqa: E402


@pytest.fixture
def toy(tmp_path, device):
    return Toy(tmp_path, "torch", device)


def test_training_from_python(toy):
    def train_step(*, model, extern_data, **_):
        assert get_global_config() is config
        group = engine.get_pt_optimizer().param_groups[0]
        seen.append((engine.epoch, engine.global_train_step, engine.learning_rate, group["lr"]))
        toy.config()["train_step"](model, extern_data)

    seen, dataset = [], init_dataset(static(toy.seqs))
    config = Config(toy.config(train=None, train_step=train_step, learning_rates=[0.02, 0.01], backend=None))
    engine = Engine(config=config)
    engine.init_train_from_config(train_data=dataset, dev_data=init_dataset(static(toy.seqs[:1])))
    engine.train()
    assert seen[3:6] == [(1, 3, 0.02, 0.02), (1, 4, 0.02, 0.02), (2, 4, 0.01, 0.01)]
    assert (engine.epoch, engine.global_train_step, dataset.epoch) == (2, 8, 2)
    theta = toy.by_hand(rate=lambda step: 0.02 if step < 4 else 0.01)[0]
    assert_close(engine.get_pt_model().weight.numpy(force=True), theta[:3])

    x, y = design(toy.seqs[:1])
    with torch.no_grad():
        engine.get_pt_model().bias += 1
    engine.eval_model(skip_already_evaluated=True)
    assert_close(engine.learning_rate_control.get_epoch_error_dict(2)["dev_loss_sq"], np.mean((x @ theta - y) ** 2))
    engine.eval_model()
    assert_close(engine.learning_rate_control.get_epoch_error_dict(2)["dev_loss_sq"], np.mean((x @ theta + 1 - y) ** 2))
    engine.finalize()


def test_forwarding_keeps_an_order_that_the_caller_has_set(toy):
    engine, callback = Engine(Config(toy.config(allow_random_model_init=True))), Collect()
    engine.init_network_from_config()
    dataset = init_dataset(static(toy.seqs))
    dataset.init_seq_order(epoch=1, seq_list=["seq-4", "seq-0"])
    engine.forward_with_callback(dataset=dataset, callback=callback, dataset_init_epoch=False)
    assert callback.calls == ["init", "seq-4", "seq-0", "finish"] and engine.get_pt_optimizer() is None


def test_each_rank_reads_all_data_in_its_own_order(tmp_path):
    launcher = Launcher("torch")
    try:
        options = {
            "behavior_version": 38,
            "distributed": None,
            "torch_distributed": {},
            "num_epochs": 1,
            "max_seqs": 25,
        }
        launcher.run(tmp_path, options, ranks=2)
    finally:
        launcher.close()
    lines = (tmp_path / "batches").read_text().splitlines()
    orders = [[int(tag[4:]) for tag in line.split()[2:]] for line in lines if line.startswith("train")]
    assert sorted(orders) == sorted(np.random.RandomState(seed).permutation(25).tolist() for seed in (1, 16128))


def test_extern_data_for_a_loop_of_ones_own():
    entries = {"data": {"dim": 2}, "classes": {"dim": 3, "sparse": True, "available_for_inference": False}}
    raw = {"data": torch.ones(2, 3, 2), "data:seq_len": torch.tensor([3, 1]), "seq_tag": np.array(["a", "b"])}
    template = extern_data.extern_data_template_from_config_opts(entries)
    data = extern_data.raw_dict_to_extern_data(raw, extern_data_template=template, device="cpu", float_dtype="float64")
    assert list(data.data) == ["data", "seq_tag"] and data["data"].dtype == "float64"
    assert rf.reduce_sum(data["data"], axis=data["data"].dims).raw_tensor == 8


def test_converting_tensors_converts_their_sizes():
    batch = Dim(2)
    time = Dim(Tensor("sizes", [batch], "int32", raw_tensor=np.array([2, 1], "int32")))
    tensors = TensorDict({"x": Tensor("x", [batch, time], "float32", raw_tensor=np.ones((2, 2), "float32"))})
    tensor_utils.tensor_dict_numpy_to_torch_(tensors)
    assert torch.is_tensor(time.dyn_size_ext.raw_tensor)
    assert rf.reduce_sum(tensors["x"], axis=time).raw_tensor.tolist() == [2, 1]
    tensor_utils.tensor_dict_torch_to_numpy_(tensors)
    assert isinstance(tensors["x"].raw_tensor, np.ndarray) and isinstance(time.dyn_size_ext.raw_tensor, np.ndarray)


def test_the_bridge_and_the_backend():
    with global_config_ctx(Config()):
        init_backend_engine(config_opts={"backend": "torch"})
    module = rf.Linear(Dim(2), Dim(3))
    wrapper = bridge.rf_module_to_pt_module(module)
    assert wrapper.weight is module.weight.raw_tensor
    assert bridge.wrapped_pt_module_to_rf_module(wrapper) is module is bridge.pt_module_to_rf_module(wrapper)
    assert bridge.wrapped_pt_module_to_rf_module(torch.nn.ReLU()) is None
    assert TorchBackend.as_dtype_raw(TorchBackend.get_dtype_name_raw(wrapper.weight)) == torch.float32
    assert wrap_user_blacklist_wd_modules(None) == (torch.nn.LayerNorm, torch.nn.Embedding)
    assert wrap_user_blacklist_wd_modules(["rf.Embedding", rf.Linear]) == (rf.Embedding, rf.Linear)


def test_a_timeout_is_reported(capfd):
    with diagnose_gpu.timeout("waiting", seconds=0):
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):
                thread.join()
    diagnose_gpu.garbage_collect()
    assert "Timeout: waiting" in capfd.readouterr().err


def test_an_option_that_the_frontend_honours_gets_no_warning(capsys):
    Engine(Config({"rf_batch_norm_distributed": True}))
    assert capsys.readouterr().out == ""
