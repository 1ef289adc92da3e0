"""What a plugin can add to the engine, and what the engine says where a plugin is missing."""

import json
import types
from contextlib import contextmanager

import numpy as np
import pytest

from seqloom import plugins
from seqloom.errors import CheckpointError, ConfigError
from seqloom.training import Checkpoint, Progress
from seqloom_engine import Config, Engine
from seqloom_engine.cli import main
from tests.engine.toy import assert_close


@contextmanager
def plugin(**hooks):
    manager = plugins.get_plugins().manager
    manager.register(types.SimpleNamespace(**{name: plugins.hookimpl(hook) for name, hook in hooks.items()}), "test")
    try:
        yield
    finally:
        manager.unregister(name="test")


@pytest.fixture
def no_netdict(monkeypatch):
    others = plugins.Plugins()
    others.manager.set_blocked("netdict")
    monkeypatch.setattr(plugins, "get_plugins", lambda: others)


def read_json(path):
    arrays = {name: np.array(values, "float32") for name, values in json.loads(path.read_text()).items()}
    return Checkpoint(arrays, Progress(step=40))


def test_a_plugin_defines_the_model(toy, capsys):
    config, made = toy.config(line="straight", line_widht=2), []
    get_model = config.pop("get_model")

    class Translator:
        options = ("line", "line_width")

        def __init__(self):
            made.append(1)

        def __call__(self, entries):
            return entries | {"get_model": get_model, "num_epochs": 1}

    with plugin(seqloom_config_translators=lambda: {"line": Translator}):
        Engine(config).train()
        assert Engine(toy.config(line="straight"))._options.num_epochs == 2  # get_model comes first.
    assert made == [1]
    assert "Did you mean line_width?" in "".join(capsys.readouterr())
    assert_close(toy.saved(1), toy.by_hand(1)[0])


def test_training_goes_on_from_a_foreign_checkpoint_and_keeps_it(toy):
    foreign, text = toy.folder / "net.007.json", '{"weight": [1, 2, 3], "bias": 4}'
    foreign.write_text(text)
    with plugin(seqloom_checkpoint_readers=lambda: {".json": read_json}):
        with pytest.raises(CheckpointError, match="would start anew"):
            toy.train(num_epochs=2)
        assert toy.train(num_epochs=8).step == 44
        toy.train(num_epochs=10, cleanup_old_models={"keep_last_n": 1, "keep_best_n": 0, "keep": []})
    assert_close(toy.saved(10), toy.by_hand(3, start=[1, 2, 3, 4])[0])
    assert foreign.read_text() == text
    assert not toy.path(9).exists()


def test_a_plugin_adds_a_command_but_replaces_none(capsys):
    command = types.ModuleType("greet", "Say hello.")
    command.add_arguments = lambda parser: parser.add_argument("name")
    command.run = lambda arguments: print(f"Hello, {arguments.name}")
    with plugin(seqloom_commands=lambda: {"greet": command, "backends": command}):
        assert (main(["greet", "world"]), main(["backends"])) == (0, 0)
    assert capsys.readouterr().out.count("Hello, world\n") == 1


def test_without_the_plugin_its_configs_and_files_say_what_to_install(toy, no_netdict):
    with pytest.raises(ConfigError, match=r"network dict\. Install the seqloom-netdict"):
        Engine(Config({"network": {}}))
    (toy.folder / "net.001.index").touch()
    for run in (toy.train, toy.forward, lambda: toy.forward(model=None, load=toy.folder / "net.001")):
        with pytest.raises(CheckpointError, match=r"TensorFlow checkpoint\. Install the seqloom-netdict"):
            run()
