import sys

import pytest

from seqloom_engine.cli import main
from tests.engine.launcher import Launcher
from tests.engine.toy import Toy


@pytest.fixture
def toy(tmp_path, training_backend, device):
    return Toy(tmp_path, training_backend, device)


@pytest.fixture
def seqloom(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, and returns its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", sys.dont_write_bytecode)

    def run(*argv, status=0):
        actual, output = main(argv), "".join(capsys.readouterr())
        assert actual == status, output
        return output

    return run


@pytest.fixture(scope="session")
def launchers():
    running = {}
    yield running
    for launcher in running.values():
        launcher.close()


@pytest.fixture
def launcher(launchers, training_backend):
    """Trains in processes of their own, on the CPU, where results are the same to the bit."""
    if training_backend not in launchers:
        launchers[training_backend] = Launcher(training_backend)
    return launchers[training_backend]
