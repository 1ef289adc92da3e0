"""Chooses the backends and the device that the tests run on, and keeps tests from seeing each other's global state."""

import pytest

import seqloom as sl
from seqloom.backend import installed_backends
from seqloom.switches import set_switch_source


def pytest_addoption(parser):
    parser.addoption("--backend", action="append", help="a backend to test; default: all that are installed")
    parser.addoption("--device", default="cpu", help='"cpu" or "cuda"')


def pytest_generate_tests(metafunc):
    names = metafunc.config.getoption("--backend") or list(installed_backends())
    if metafunc.config.getoption("--device") != "cpu":
        names = [name for name in names if name != "numpy"]
    if "backend" in metafunc.fixturenames:
        metafunc.parametrize("backend", names, indirect=True)
    if "training_backend" in metafunc.fixturenames:
        metafunc.parametrize("training_backend", [name for name in names if name != "numpy"], indirect=True)


@pytest.fixture(autouse=True)
def _clean_state(request):
    # Importing `returnn` installs its switches for the whole process. Only its own tests should see them.
    source = None
    if "compat" in request.path.parts:
        from returnn._switches import current_switches as source
    set_switch_source(source)
    sl.select_backend("numpy")
    sl.set_default_device(None)
    sl.init_forward_step_run_ctx()
    sl.batch_dim.dyn_size_ext = None
    sl.batch_dim.reset_eager()


@pytest.fixture
def device(request):
    return request.config.getoption("--device")


def _select(name, device):
    sl.select_backend(name)
    sl.set_default_device(device)
    sl.set_random_seed(1)
    return name


@pytest.fixture
def backend(request, device, _clean_state):
    """The name of each backend in turn, which is selected, with the device as the default one."""
    return _select(request.param, device)


@pytest.fixture
def training_backend(request, device, _clean_state):
    """Like ``backend``, for those that have gradients."""
    return _select(request.param, device)
