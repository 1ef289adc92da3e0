"""What is particular to training on torch: ``torch.nn`` models, its optimizers, mixed precision and ``.pt`` files."""

import copy
import fractions
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import seqloom as sl
from seqloom.errors import CheckpointError, ConfigError, RunContextError
from seqloom.training import read_safetensors
from seqloom_engine import Engine, RunStopped
from seqloom_engine.cli import main
from seqloom_engine.storage.formats import read_weights
from seqloom_torch import Lion
from tests.engine.launcher import TAGGER, free_ports
from tests.engine.toy import B0, W0, Toy, assert_close, design, stop_at

OPTIMIZERS = [name for name in torch.optim.__all__ if name[0].isupper() and name != "Optimizer"]


@pytest.fixture
def toy(tmp_path, device):
    return Toy(tmp_path, "torch", device)


def real_frames(extern_data, key):
    raw, lengths = extern_data[key].raw_tensor, extern_data[key].dims[1].dyn_size_ext.raw_tensor
    return raw[torch.arange(raw.shape[1]) < lengths[:, None]]


def raw_step(model, extern_data):
    error = model(real_frames(extern_data, "x"))[:, 0] - real_frames(extern_data, "y")
    sl.get_run_ctx().mark_as_loss(error**2, "sq", use_normalized_loss=True)


class Lookup(torch.nn.Embedding):
    def forward(self, x):
        return super().forward(x.argmax(-1))


def plain_training(toy, model, optimizer):
    """Two epochs in torch alone."""
    for start in [*range(0, len(toy.seqs), 2)] * 2:
        x, y = (torch.tensor(a, dtype=torch.float32, device=toy.device) for a in design(toy.seqs[start : start + 2]))

        def closure(x=x, y=y):
            optimizer.zero_grad()
            loss = ((model(x[:, :-1])[:, 0] - y) ** 2).mean()
            loss.backward()
            return loss

        optimizer.step(closure)
    return {name: value.cpu() for name, value in model.state_dict().items()}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimizer_trains_and_resumes_as_in_plain_torch(toy, name):
    torch.manual_seed(0)
    start = Lookup(3, 1, sparse=True) if name == "SparseAdam" else torch.nn.Linear(3, 1, bias=name != "Muon")
    options = {"get_model": lambda: copy.deepcopy(start), "train_step": raw_step, "optimizer": {"class": name.lower()}}
    with pytest.raises(RunStopped):
        toy.train(**options, **stop_at(3))
    toy.train(**options)
    model = start.to(toy.device)
    expected = plain_training(toy, model, getattr(torch.optim, name)(model.parameters(), lr=toy.rate))
    torch.testing.assert_close(torch.load(toy.path(2))["model"], expected, rtol=1e-4, atol=1e-5)


def test_lion(toy):
    theta, momentum = np.array([*W0, B0]), 0
    for start in [*range(0, len(toy.seqs), 2)] * 2:
        x, y = design(toy.seqs[start : start + 2])
        gradient = 2 * (x @ theta - y) @ x
        theta = theta * (1 - toy.rate * np.array([3, 3, 3, 0])) - toy.rate * np.sign(0.5 * momentum + 0.5 * gradient)
        momentum = 0.8 * momentum + 0.2 * gradient
    toy.train(optimizer={"class": Lion, "betas": (0.5, 0.8), "weight_decay": 3})
    assert_close(toy.saved(2), theta)


def mixed_model():
    layers = {"norm": torch.nn.LayerNorm(3), "linear": torch.nn.Linear(3, 3), "dense": torch.nn.Linear(3, 1)}
    model = torch.nn.Sequential()
    for name, layer in layers.items():
        model.add_module(name, layer)
    return model


def groups_of(toy, **optimizer):
    engine = toy.train(
        get_model=mixed_model, train_step=raw_step, optimizer={"class": "adamw", **optimizer}, model=None
    )
    names = {parameter: name for name, parameter in engine.model.named_parameters()}
    groups = engine.trainer.updater.optimizer.param_groups
    return [(group["weight_decay"], group["lr"], [names[p] for p in group["params"]]) for group in groups]


def test_weight_decay_groups(toy):
    spared = ["dense.bias", "linear.bias", "norm.bias", "norm.weight"]
    assert groups_of(toy, weight_decay=0.1) == [
        (0.1, toy.rate, ["dense.weight", "linear.weight"]),
        (0, toy.rate, spared),
    ]
    assert groups_of(toy) == [(0.01, toy.rate, list(mixed_model().state_dict()))]

    def check(module, full_param_name, **_):
        return True if full_param_name == "bias" and getattr(module, "out_features", 0) == 1 else None

    options = {"weight_decay_modules_blacklist": ["torch.nn.Linear"], "weight_decay_custom_include_check": check}
    assert groups_of(toy, weight_decay=0.1, **options)[0][2] == ["dense.bias", "norm.weight"]


def test_custom_groups_with_a_rate_multiplier(toy):
    def groups(model, **_):
        return [{"params": [model.dense.bias], "learning_rate_multiplier": 3}, {"params": [model.norm.bias]}]

    assert groups_of(toy, param_groups_custom=groups) == [(0.01, 0.03, ["dense.bias"]), (0.01, 0.01, ["norm.bias"])]


@pytest.mark.parametrize(
    "optimizer", ["SGD", {"class": "torch.optim.SGD"}, torch.optim.SGD, {"class": lambda: torch.optim.SGD}]
)
def test_ways_to_name_an_optimizer(toy, optimizer):
    toy.momentum = 0
    toy.train(optimizer=optimizer)
    assert_close(toy.saved(2), toy.by_hand()[0])


@pytest.mark.parametrize(
    ("optimizer", "message"),
    [
        ({"class": "adamww"}, "Did you mean 'adamw'"),
        ({"class": "adam", "lr": 1}, "learning_rate"),
        ({"class": "adam", "beta": 1}, "'beta'"),
    ],
)
def test_a_faulty_optimizer(toy, optimizer, message):
    with pytest.raises(ConfigError, match=message):
        toy.train(optimizer=optimizer)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"init_scales": 2}, "Did you mean 'init_scale'"),
        ({"backoff_factor": 2}, "at most 1, not 2"),
        ({"backoff_factor": 1}, "above 0 and below 1, not 1"),
    ],
)
def test_a_faulty_grad_scaler(toy, settings, message):
    with pytest.raises(ConfigError, match=message):
        toy.train(grad_scaler=settings)


def test_optimizer_state_is_matched_by_name_and_keeps_its_settings(toy, capsys):
    toy.train(num_epochs=1)
    content = torch.load(toy.path(1, ".opt"))
    content["param_names"].reverse()
    content["optimizer"]["state"] = {1 - index: slots for index, slots in content["optimizer"]["state"].items()}
    torch.save(content, toy.path(1, ".opt"))
    with pytest.raises(CheckpointError, match="has 1 parameter groups, but the config gives 2"):
        toy.train(optimizer={"class": "sgd", "weight_decay": 0.1})
    with pytest.raises(CheckpointError, match="of the optimizer SGD, but the config has Adam"):
        toy.train(optimizer="adam")
    toy.train(optimizer={"class": "sgd", "momentum": 0.9})
    assert "keeps momentum = 0.5" in capsys.readouterr().out
    assert_close(toy.saved(2), toy.by_hand()[0])


def test_torch_modules_are_in_the_mode_of_the_pass_unless_a_hook_says_otherwise(toy):
    def step(model, extern_data):
        modes.add((model.norm.training, model.dense.training, torch.is_grad_enabled()))
        raw_step(model, extern_data)

    modes = set()
    toy.train(
        get_model=mixed_model, train_step=step, dev=toy.config()["train"], epoch_start=lambda model: model.norm.eval()
    )
    assert modes == {(False, True, True), (False, False, False)}


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_mixed_precision_and_its_loss_scale_resume(toy, dtype):
    def step(model, extern_data):
        assert model(extern_data["x"].raw_tensor).dtype == getattr(torch, dtype)
        raw_step(model, extern_data)

    options = {"get_model": lambda: torch.nn.Linear(3, 1), "train_step": step, "accum_grad_multiple_step": 2}
    exact = toy.train(**options | {"train_step": raw_step}, model=None).trainer.get_weights()
    options["torch_amp"] = {"dtype": dtype, "grad_scaler": {"init_scale": 4.0, "growth_interval": 2}}
    with pytest.raises(RunStopped):
        toy.train(**options, **stop_at(7))
    weights = toy.train(**options).trainer.get_weights()
    np.testing.assert_allclose(weights["weight"], exact["weight"], atol=2e-3)
    assert torch.load(toy.path(2, ".opt"))["grad_scaler"]["scale"] == 16


def test_a_default_float_dtype_holds_for_weights_inputs_and_files(toy):
    toy.train(default_float_dtype="bfloat16")
    assert torch.load(toy.path(2))["model"]["weight"].dtype == torch.bfloat16
    np.testing.assert_allclose(toy.saved(2), toy.by_hand()[0], atol=0.02)
    assert toy.forward(default_float_dtype="bfloat16").outputs["seq-0"]["y"].dtype == "float32"


def test_memory_that_runs_out_half_way_through_backward(toy):
    class Limit(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())

        @staticmethod
        def backward(ctx, gradient):
            if len(gradient) > 6:
                raise torch.OutOfMemoryError
            return gradient

    def step(model, extern_data):
        # The bias has its gradient before the failure, and the weight not yet.
        product = Limit.apply(real_frames(extern_data, "x") @ model.weight.raw_tensor)
        error = product + model.bias.raw_tensor - real_frames(extern_data, "y")
        sl.get_run_ctx().mark_as_loss(error**2, "sq", use_normalized_loss=True)

    toy.train(train_step=step, accum_grad_multiple_step=2)
    assert_close(toy.saved(2), toy.by_hand(normalized=True, accumulate=2)[0])


def test_a_real_failure_to_allocate_is_recognised(toy):
    def step(model, extern_data):
        torch.empty(2**60 if len(extern_data["x"].raw_tensor) > 1 else 1, dtype=torch.uint8, device=toy.device)
        toy.config()["train_step"](model, extern_data)

    toy.train(train_step=step)
    assert_close(toy.saved(2), toy.by_hand()[0])


def test_a_loss_without_gradient_is_named(toy):
    with pytest.raises(RunContextError, match=r"\['y'\] depends on a trainable"):
        toy.train(train_step=lambda extern_data: extern_data["y"].mark_as_loss("y"))


def test_raw_outputs_get_their_lengths_from_model_outputs(toy):
    def forward_step(extern_data):
        ctx = sl.get_run_ctx()
        ctx.expected_outputs["half"].dims[1].dyn_size_ext.raw_tensor = (toy.time.dyn_size_ext.raw_tensor + 1) // 2
        ctx.mark_as_output(extern_data["x"].raw_tensor[:, ::2], "half")

    options = {"get_model": torch.nn.Identity, "forward_step": forward_step, "model_outputs": {"half": {"dim": 3}}}
    callback = toy.forward(**options)
    for index, seq in enumerate(toy.seqs):
        assert_close(callback.outputs[f"seq-{index}"]["half"].raw_tensor, seq["x"][::2])


def test_check_sees_into_torch_modules(tmp_path, monkeypatch, capsys, device):
    monkeypatch.setattr(sys, "dont_write_bytecode", sys.dont_write_bytecode)
    (tmp_path / "both_ways.py").write_text(
        "import torch\n"
        "get_model = lambda: torch.nn.Sequential(torch.nn.Linear(5, 4), torch.nn.GRU(4, 4, bidirectional=True))\n"
        "def train_step(model, extern_data):\n"
        "    sl.get_run_ctx().mark_as_loss(model(extern_data['data'].raw_tensor.transpose(0, 1))[0].sum(), 'y')\n"
    )
    assert main(["check", TAGGER, str(tmp_path / "both_ways.py"), "++backend", "torch", "++device", device]) == 1
    assert "module 1 (GRU) depends on the values in the padding" in capsys.readouterr().out


class TestFiles:
    def test_a_checkpoint_is_never_run(self, tmp_path):
        torch.save({"model": {}, "extra": fractions.Fraction(1, 2)}, tmp_path / "a.pt")
        with pytest.raises(CheckpointError, match="could run code"):
            read_weights(tmp_path / "a.pt")

    def test_other_layouts(self, tmp_path):
        state = {"w": torch.arange(3.0)}
        torch.save(state, tmp_path / "bare.pt", _use_new_zipfile_serialization=False)
        torch.save(
            {"model": state, "effective_learning_rate": np.float64(0.5), "step": np.int64(3)}, tmp_path / "np.pt"
        )
        torch.save({"state_dict": state}, tmp_path / "nested.ckpt")
        assert read_weights(tmp_path / "bare.pt").arrays["w"].tolist() == [0, 1, 2]
        assert vars(read_weights(tmp_path / "np.pt").progress) == {"epoch": None, "step": 3, "learning_rate": 0.5}
        assert list(read_weights(tmp_path / "nested.ckpt", key="state_dict").arrays) == ["w"]
        with pytest.raises(CheckpointError, match=r"no weights under the key 'model'.*\['state_dict'\]"):
            read_weights(tmp_path / "nested.ckpt")

    def test_converting_there_and_back(self, toy):
        toy.train()
        there, back = toy.folder / "a.safetensors", toy.folder / "b.pt"
        assert main(["convert", str(toy.path(2)), "-o", str(there)]) == 0
        assert main(["convert", str(there), "-o", str(back)]) == 0
        original, result = torch.load(toy.path(2)), torch.load(back)
        torch.testing.assert_close(dict(result.pop("model")), dict(original.pop("model")), rtol=0, atol=0)
        assert result == original

    def test_bfloat16_safetensors(self, tmp_path):
        import safetensors.torch

        values = torch.tensor([[1.5, -3e30], [0, 1e-20]], dtype=torch.bfloat16)
        safetensors.torch.save_file({"a": values, "b": torch.arange(2)}, tmp_path / "a.safetensors")
        arrays = read_safetensors(tmp_path / "a.safetensors").arrays
        assert arrays["a"].tolist() == values.tolist() and arrays["b"].tolist() == [0, 1]


def test_a_run_does_not_import_torchs_compiler(tmp_path):
    script = (
        f"import sys, seqloom_engine.cli as c; c.main(['train', {TAGGER!r}, '++backend', 'torch']); print(*sys.modules)"
    )
    output = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True).stdout
    assert "Finished training" in output and "torch._dynamo" not in output.split()


def test_the_optimizers_hooks_run(toy):
    engine, updates = Engine(toy.config()), []
    engine.init_training()
    engine.trainer.updater.optimizer.register_step_post_hook(lambda *_: updates.append(engine.step))
    engine.train()
    assert updates == list(range(8))


def test_distributed_without_a_launcher_says_how_to_start(toy, monkeypatch):
    monkeypatch.delenv("RANK", raising=False)
    with pytest.raises(ConfigError, match="torchrun"):
        toy.train(distributed={})


@pytest.mark.slow
def test_under_torchrun(tmp_path):
    address = ["--master-addr", "127.0.0.1", "--master-port", str(*free_ports(1))]
    command = [sys.executable, "-m", "torch.distributed.run", *address, "--nproc-per-node", "2", "-m", "seqloom_engine"]
    command += ["train", TAGGER, "++backend", "torch", "++distributed", "{}"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, check=True, timeout=200)
    assert torch.load(tmp_path / "net.003.pt")["step"] == 3 * 7
