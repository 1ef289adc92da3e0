"""Choosing a backend, and asking how things are being run."""

from seqloom.backend import get_backend, select_backend


def select_backend_numpy() -> None:
    """``select_backend("numpy")``."""
    select_backend("numpy")


def select_backend_torch() -> None:
    """``select_backend("torch")``."""
    select_backend("torch")


def select_backend_tf() -> None:
    """``select_backend("tensorflow")``."""
    select_backend("tensorflow")


def get_selected_backend() -> str:
    """The name of the backend on which new tensors are made."""
    return get_backend().name


def is_executing_eagerly() -> bool:
    """Whether ops compute values now, and are not being recorded into a graph."""
    return not get_backend().is_tracing()
