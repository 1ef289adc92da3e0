import pytest

from tests.engine.launcher import Launcher
from tests.engine.toy import Toy


@pytest.fixture
def toy(tmp_path, training_backend, device):
    return Toy(tmp_path, training_backend, device)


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
