"""The suite's own fixtures."""

import functools
from collections.abc import Iterator

import pytest

from seqloom.backend import Backend, get_backend
from seqloom.switches import set_switch_source
from seqloom.testing.conformance.checks import Against, Check


@pytest.fixture(autouse=True)
def _default_switches() -> Iterator[None]:
    previous = set_switch_source(None)
    yield
    set_switch_source(previous)


@pytest.fixture
def subject(backend: str) -> Backend:
    """The backend under test."""
    return get_backend(backend)


@pytest.fixture
def against(subject: Backend, device: str) -> Against:
    """``against(method, reference)`` gives a :class:`Check` of that method."""
    return functools.partial(Check, subject, device)
