import shutil
import sys
from pathlib import Path

import pytest

from seqloom_engine.cli import main

FIXTURES = Path(__file__).parents[1] / "fixtures" / "netdict"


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
