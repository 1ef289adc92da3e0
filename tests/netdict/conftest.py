import shutil
import sys
from pathlib import Path

import pytest

from seqloom_engine.cli import main

FIXTURES = Path(__file__).parents[1] / "fixtures" / "netdict"


def pytest_configure(config):
    config.addinivalue_line("markers", "slow_except_on(*backends): the other backends would only repeat its logic")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Each backend has a session of its own, and NumPy's runs the tests that need no framework."""
    with_numpy = "numpy" in (config.getoption("--backend") or ["numpy"])
    for item in (item for item in items if Path(__file__).parent in item.path.parents):
        given = item.callspec.params if hasattr(item, "callspec") else {}
        backend, mark = given.get("backend", given.get("training_backend")), item.get_closest_marker("slow_except_on")
        if backend is None:
            is_slow = not with_numpy and "tensorflow" not in item.path.name
        else:
            is_slow = mark is not None and backend not in mark.args
        if is_slow:
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory, with a copy of RETURNN's configs and checkpoints."""
    for source in (*FIXTURES.glob("*.*"), *FIXTURES.glob("training/*.*")):
        shutil.copyfile(source, tmp_path / source.name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", sys.dont_write_bytecode)
    return tmp_path


@pytest.fixture
def seqloom(folder, capsys):
    """Runs a command line in that folder, and returns its output. ``adding`` is a last config file."""

    def run(line, adding=None, status=0):
        argv = line.split()
        if adding is not None:
            (folder / "added.config").write_text(f"#!rnn.py\n{adding}\n")
            argv.insert(max(i for i, word in enumerate(argv) if word.endswith(".config")) + 1, "added.config")
        actual, output = main(argv), "".join(capsys.readouterr())
        assert actual == status, output
        return output

    return run
