"""What a program gets from ``Engine`` and the package's other public names."""

from contextlib import nullcontext

import numpy as np
import pytest

import seqloom_engine
from seqloom.errors import ArgumentError, CheckpointError, ConfigError
from seqloom.training import Checkpoint, Progress, write_safetensors
from seqloom_engine import Config, DivergenceError, Engine, RunStopped, read_rate_file
from tests.engine.toy import Collect, Line, assert_close, design, flat, sequences, static, stop_at


def mean_square(seqs, theta):
    x, y = design(seqs)
    return ((x @ theta - y) ** 2).mean()


def test_each_public_name_can_be_imported_and_has_a_docstring():
    assert all(getattr(seqloom_engine, name).__doc__ for name in seqloom_engine.__all__)
    assert not hasattr(seqloom_engine, "Training")


def test_a_path_is_no_config():
    with pytest.raises(ArgumentError, match=r"load_config\(path\)"):
        Engine("run.py")


def test_one_engine_trains_evaluates_and_forwards(toy):
    dev, other, (theta, loss) = sequences((3, 1), seed=1), sequences((2,), seed=2), toy.by_hand()
    engine = Engine(toy.config(dev=static(dev), eval_datasets={"other": static(other)}))
    engine.train()
    assert (engine.epoch, engine.step, type(engine.model)) == (2, 8, Line)
    assert engine.history == read_rate_file(toy.folder / "net.learning_rates")
    assert_close(engine.history[2].scores["train_loss_sq"], loss)

    scores = {"dev_loss_sq": mean_square(dev, theta), "other_loss_sq": mean_square(other, theta)}
    assert engine.evaluate() == pytest.approx(scores, rel=1e-5)
    assert list(engine.evaluate("other")) == ["other_loss_sq"]
    engine.forward("other", callback := Collect())
    assert_close(callback.outputs["seq-0"]["y"].raw_tensor, design(other)[0] @ theta)
    assert (engine.epoch, engine.step) == (2, 8)


def test_a_new_engine_loads_on_first_use(toy):
    toy.train()
    engine = Engine(toy.config(load_epoch=1))
    assert list(engine.history) == [1, 2]
    assert_close(flat(engine.trainer.get_weights()), toy.by_hand(1)[0])
    assert (engine.epoch, engine.step) == (1, 4)
    with pytest.raises(ConfigError, match="nothing to evaluate"):
        engine.evaluate()


def test_the_history_is_a_copy(toy):
    engine = toy.train()
    engine.history[1].scores.clear()
    assert list(engine.history[1].scores) == ["train_loss_sq"]


def test_init_training_takes_datasets_in_place_of_the_configs(toy):
    train, dev = sequences((2, 3), seed=1), sequences((4,), seed=2)
    engine = Engine(toy.config())
    engine.init_training(train=static(train), dev=static(dev))
    engine.train()
    theta, _ = toy.by_hand(batches=[train])
    assert_close(toy.saved(2), theta)
    assert_close(engine.evaluate("dev")["dev_loss_sq"], mean_square(dev, theta))


def test_an_init_method_reads_changes_to_the_config(toy):
    engine = Engine(config := Config(toy.config(num_epochs=1)))
    engine.train()
    config.values["num_epochs"] = 2
    engine.init_training()
    engine.train()
    assert_close(toy.saved(2), toy.by_hand()[0])
    config.values["load_epoch"] = 1
    engine.init_model()
    assert_close(flat(engine.trainer.get_weights()), toy.by_hand(1)[0])


@pytest.mark.parametrize(
    ("options", "error", "is_closed"),
    [({}, None, True), (stop_at(2), RunStopped, True), ({"learning_rate": 1e30}, DivergenceError, False)],
)
def test_a_with_block_closes_the_engine_unless_it_fails(toy, options, error, is_closed):
    models = []
    expectation = pytest.raises(error) if error else nullcontext()
    with expectation, Engine(toy.config(shutdown_callback=lambda model: models.append(model), **options)) as engine:
        engine.train()
    assert models == [engine.model] * is_closed


def test_training_goes_on_from_another_backends_weights_only_on_request(toy):
    if toy.suffix == ".safetensors":
        pytest.skip("every backend but torch has this format as its own")
    weights = Checkpoint({"weight": np.zeros(3, "float32"), "bias": np.array(1, "float32")}, Progress(1, 4))
    write_safetensors(toy.folder / "net.001.safetensors", weights)
    for options in ({}, {"import_model_train_epoch1": toy.folder / "net.001"}):
        with pytest.raises(CheckpointError, match=r"net.001.safetensors is of another backend"):
            toy.train(**options)
    toy.train(resume_without_optimizer=True)
    assert_close(toy.saved(2), toy.by_hand(1, start=[0, 0, 0, 1])[0])
    write_safetensors(toy.folder / "net.003.safetensors", weights)
    with pytest.raises(CheckpointError, match=r"net.003.safetensors is of another backend"):
        toy.train(num_epochs=4)


def test_a_function_that_the_task_never_calls_may_have_any_arguments(toy):
    def of_another_program(*, network): ...

    toy.train(forward_step=of_another_program)
    unused = {"train_step": of_another_program, "dynamic_learning_rate": of_another_program}
    engine = Engine(toy.config(**unused, num_epochs=3, eval_datasets={"train": static(toy.seqs)}))
    engine.forward("train", callback := Collect())
    assert len(callback.outputs) == len(toy.seqs)
    for name in unused:
        with pytest.raises(ConfigError, match=f"{name} needs the argument 'network'"):
            toy.train(num_epochs=3, **{name: of_another_program})
