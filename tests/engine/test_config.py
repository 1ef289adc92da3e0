"""Running config files."""

import pickle
import sys
from unittest import mock

import pytest

from seqloom.errors import ConfigError
from seqloom.switches import Switches, get_switches
from seqloom_engine import Engine, load_config
from seqloom_engine.config.functions import by_keywords
from seqloom_engine.config.source import split_overrides


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def load(text, name="run.config", **overrides):
        (tmp_path / name).write_bytes(text.encode())
        return load_config(tmp_path / name, overrides)

    return load


def test_overrides_apply_before_and_after(load):
    text = "size = globals().get('size', 1)\ndouble = 2 * size\ntitle = 'a'\nrates = [1]\nload = None\n"
    values = load(text, size="4", title="5", rates="[size] * 2", load="net.003", new="1e-3", flag="false").values
    keys = ("double", "title", "rates", "load", "new", "flag")
    assert [values[key] for key in keys] == [8, "5", [4, 4], "net.003", 1e-3, False]
    with pytest.raises(ConfigError, match=r"\+\+size big.*NameError"):
        load("size = 1", size="big")


def test_the_command_line_is_split():
    assert split_overrides(["a", "++x", "+-1", "-v", "++y", "-2"]) == (["a", "-v"], {"x": "-1", "y": "-2"})
    assert split_overrides(["++x=a=1", "b", "++y="]) == (["b"], {"x": "a=1", "y": ""})


def test_files_as_editors_save_them(load):
    assert load("\ufeff\r\nif True:\r\n    size = 3\r\n").values["size"] == 3
    assert load('\ufeff {"size": 3}').values["size"] == 3


def test_faulty_files_are_named(load, tmp_path):
    with pytest.raises(ConfigError, match=r"run\.config, line 2, is not valid Python"):
        load("a = 1\nb = (")
    with pytest.raises(ConfigError, match=r"absent\.py: No such file"):
        load_config(tmp_path / "absent.py")


def test_a_config_imports_its_neighbours_and_its_functions_can_be_pickled(load, tmp_path):
    (tmp_path / "neighbour_of_config.py").write_text("size = 3")
    function = load("from neighbour_of_config import size\ndef f(): return size").values["f"]
    assert pickle.loads(pickle.dumps(function))() == 3


def test_a_config_in_a_package_is_imported(load, tmp_path):
    (tmp_path / "config_package").mkdir()
    (tmp_path / "config_package" / "__init__.py").write_text("base = 2")
    assert load("from . import base\nsize = base + 1", "config_package/run.py").values["size"] == 3


@pytest.mark.parametrize(
    "text", ["import returnn.frontend as rf", "from returnn.tensor import Dim", "behavior_version = 24"]
)
def test_a_returnn_config_says_to_install_compat(load, monkeypatch, text):
    monkeypatch.setattr("seqloom_engine.config.config.call_hook", lambda spec: {})
    with pytest.raises(ConfigError, match="seqloom-compat-returnn"):
        load(text)


def test_a_native_config_has_the_newest_behaviour(load):
    with load("packing = False").activated():
        assert get_switches() == Switches(packing=False)


def test_warnings(load, capsys):
    text = "learning_rat = 1\nnum_epoch = 3\nnum_epochs = num_epoch\nlr = model_dim = 1\nforward_use_search = 1\n"
    Engine(load(text + "use_horovod = False\ncache_size = '0'\ntorch_dataloader_opts = {'pin_memory': True}"))
    assert capsys.readouterr().out.splitlines() == [
        "Warning: The config sets learning_rat, which is no option. Did you mean learning_rate?",
        "Warning: forward_use_search is set, but seqloom does not honour it. Search in forward_step.",
        "Warning: Of torch_dataloader_opts only num_workers is honoured, not pin_memory.",
    ]


def test_a_function_takes_the_arguments_that_it_wants():
    assert by_keywords("f", lambda b, c=3: (b, c), "ab")(a=1, b=2) == (2, 3)
    assert by_keywords("f", lambda **all: all, "a")(a=1) == {"a": 1}
    with pytest.raises(ConfigError, match="f needs the argument 'z', but it can have only a, b"):
        by_keywords("f", lambda z: z, "ab")


def test_the_startup_callback_may_change_options():
    assert Engine({"startup_callback": lambda config: config.update(task="forward")})._options.task == "forward"


def test_lovely_tensors_are_used_if_they_are_installed(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "lovely_tensors", library := mock.Mock())
    Engine({})
    Engine({"use_lovely_tensors": True})
    library.monkey_patch.assert_called_once_with()
    monkeypatch.setitem(sys.modules, "lovely_tensors", None)
    Engine({"use_lovely_tensors": True})
    assert "pip install lovely-tensors" in capsys.readouterr().out
