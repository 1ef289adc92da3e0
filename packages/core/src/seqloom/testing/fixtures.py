"""A pytest plugin that runs tests on each backend. Turn it on for your own with ``-p seqloom.testing.fixtures``."""

import os
from collections.abc import Iterator

import pytest

import seqloom as sl
from seqloom.backend import get_backend, installed_backends, select_backend_ctx
from seqloom.errors import BackendError

__all__ = ["backend", "device", "training_backend"]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("seqloom")
    group.addoption("--backend", action="append", help="a backend to test; default: all that are installed")
    group.addoption("--device", default="cpu", help='"cpu" or "cuda"')


def pytest_configure(config: pytest.Config) -> None:
    """Stop at once if nothing could be tested as asked, so that such a run never counts as passed."""
    device = config.getoption("--device")
    # By default, GPU libraries round float32 factors to ten bits, which would hide real faults among its errors.
    os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
    names = _chosen_backends(config)
    if not names:
        raise pytest.UsageError(f"--device {device} needs a backend other than numpy.")
    for name in names:
        try:
            if name not in installed_backends():
                get_backend(name)  # Unless it is an alias, this explains what is missing.
            if device != "cpu":
                _require_device(name, device)
        except BackendError as error:
            raise pytest.UsageError(str(error)) from error


def _chosen_backends(config: pytest.Config) -> list[str]:
    names = config.getoption("--backend") or list(installed_backends())
    return [name for name in names if name != "numpy" or config.getoption("--device") == "cpu"]


def _require_device(name: str, device: str) -> None:
    backend = get_backend(name)
    try:
        actual = backend.device(backend.full([1], 0.0, "float32", device))
    except Exception as error:
        raise BackendError(f"the backend {name!r} cannot use the device {device!r}: {error}") from error
    if not actual.startswith(device):
        raise BackendError(f"the backend {name!r} was asked for an array on {device!r}, and made it on {actual!r}.")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    names = _chosen_backends(metafunc.config)
    if "backend" in metafunc.fixturenames:
        metafunc.parametrize("backend", names, indirect=True)
    if "training_backend" in metafunc.fixturenames:
        metafunc.parametrize("training_backend", [name for name in names if name != "numpy"], indirect=True)


@pytest.fixture
def device(request: pytest.FixtureRequest) -> str:
    """The value of ``--device``."""
    return str(request.config.getoption("--device"))


@pytest.fixture
def backend(request: pytest.FixtureRequest, device: str) -> Iterator[str]:
    """The name of each backend in turn. It is selected and seeded, and the device is the default one."""
    yield from _selecting(request.param, device)


@pytest.fixture
def training_backend(request: pytest.FixtureRequest, device: str) -> Iterator[str]:
    """Like ``backend``, for those that have a trainer."""
    if get_backend(request.param).trainer_class() is None:
        pytest.skip(f"the backend {request.param!r} has no trainer")
    yield from _selecting(request.param, device)


def _selecting(name: str, device: str) -> Iterator[str]:
    with select_backend_ctx(name), sl.set_default_device_ctx(device):
        sl.set_random_seed(1)
        yield name
