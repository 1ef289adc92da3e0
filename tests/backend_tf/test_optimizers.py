"""The optimizers compute what torch's do, and their state goes through a file."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import seqloom as sl
from seqloom.errors import CheckpointError, ConfigError
from tests.engine.toy import Toy, assert_close

SAMPLE = Path(__file__).parent / "samples" / "adamw_version_1"
SETTINGS = [
    {"class": "sgd"},
    {"class": "SGD", "momentum": 0.9, "nesterov": True, "weight_decay": 0.3},
    {"class": "sgd", "momentum": 0.8, "dampening": 0.5, "maximize": True},
    {"class": "adam", "epsilon": 0.1, "weight_decay": 0.5},
    {"class": "adam", "betas": (0.5, 0.6), "amsgrad": True},
    {"class": "adamw"},
    {"class": "torch.optim.AdamW", "weight_decay": 0.5, "fused": True},
    {"class": "radam", "betas": (0.9, 0.99), "eps": 0.01, "weight_decay": 0.5},
    {"class": "radam", "weight_decay": 0.5, "decoupled_weight_decay": True},
    {"class": "nadam", "momentum_decay": 0.5, "eps": 0.01, "weight_decay": 0.5},
    {"class": "lion", "weight_decay": 0.01, "decoupled_weight_decay": True},
]


def on_both_backends(folder, device, **options):
    pytest.importorskip("seqloom_torch")
    for backend in ("tensorflow", "torch"):
        toy = Toy(folder / backend, backend, device)
        for last_epoch in (1, 3):  # The second run starts from the files of the first.
            toy.train(num_epochs=last_epoch, learning_rates=[0.02, 0.005], **options)
        yield toy.saved(3)


@pytest.mark.parametrize("optimizer", SETTINGS, ids=lambda settings: settings["class"])
def test_the_same_weights_as_torch(tmp_path, device, optimizer):
    assert_close(*on_both_backends(tmp_path, device, optimizer=optimizer))


def test_a_parameter_without_a_gradient_is_left_alone_as_in_torch(tmp_path, device):
    def train_step(model, extern_data):
        y = sl.reduce_sum(extern_data["x"] * model.weight, axis=model.features) - extern_data["y"]
        sl.square(y if sl.get_run_ctx().step % 3 else y + model.bias).mark_as_loss("sq")

    assert_close(*on_both_backends(tmp_path, device, optimizer={"class": "adamw"}, train_step=train_step, trace=False))


@pytest.mark.parametrize(
    ("optimizer", "message"),
    [
        ({"class": "adamv"}, "no optimizer 'adamv' on TensorFlow.*Did you mean 'adam"),
        ({"class": "adam", "beta": (0.9, 0.9)}, "the key 'beta'. Did you mean 'betas'"),
        ({"class": "adam", "betas": (0.9, 1)}, "betas of the optimizer Adam must be two numbers"),
        ({"class": "sgd", "momentum": "high"}, "must be a number"),
        ({"class": "sgd", "param_groups_custom": list}, "needs the torch backend"),
    ],
)
def test_refusals(toy, optimizer, message):
    with pytest.raises(ConfigError, match=message):
        toy.train(optimizer=optimizer)


@pytest.mark.parametrize(
    ("optimizer", "message"),
    [({"class": "nadam"}, "is of the optimizer Adam, but"), ({"class": "adam", "amsgrad": True}, "disagree about")],
)
def test_the_file_of_another_optimizer_is_refused(toy, optimizer, message):
    toy.train(num_epochs=1, optimizer={"class": "adam"})
    with pytest.raises(CheckpointError, match=message):
        toy.train(optimizer=optimizer)


def test_files_of_format_version_1_are_resumed(toy):
    options = {"optimizer": {"class": "adamw"}, "grad_scaler": {"init_scale": 4, "growth_interval": 3}}
    whole = toy.train(model=None, **options).trainer
    shutil.copytree(SAMPLE, toy.folder, dirs_exist_ok=True)
    epochs = []
    resumed = toy.train(epoch_start=lambda epoch: epochs.append(epoch), **options)
    assert epochs == [2]
    assert resumed.trainer.updater.scaler == whole.updater.scaler
    assert_close(toy.saved(2), np.append(*whole.get_weights().values()))
