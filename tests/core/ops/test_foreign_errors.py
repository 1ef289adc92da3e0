"""Exceptions that no wrong argument has caused reach their handlers as they are."""

import numpy as np
import pytest

import seqloom as sl

TIME, FEATURE = sl.Dim(3), sl.Dim(2)


class Signal(Exception):
    """Stands for the exceptions by which a framework steers its own code."""


def memory_errors(backend):
    yield MemoryError()
    if backend.name == "torch":
        import torch

        yield torch.OutOfMemoryError()
        yield RuntimeError("DefaultCPUAllocator: can't allocate memory")
    if backend.name == "tensorflow":
        import tensorflow as tf

        yield tf.errors.ResourceExhaustedError(None, None, "OOM")


@pytest.mark.parametrize(
    ("primitive", "call"),
    [
        ("linear", lambda x, layers: layers[0](x)),
        ("conv", lambda x, layers: layers[1](x, in_spatial_dim=TIME)),
        ("binary", lambda x, layers: sl.maximum(x, x.backend.full((), 0.5, "float16", x.device))),
        ("full", lambda x, layers: sl.zeros(TIME)),
    ],
)
def test_a_lack_of_memory_or_a_signal_is_not_explained(backend, monkeypatch, primitive, call):
    x, layers = sl.zeros([TIME, FEATURE], dtype="float16"), [sl.Linear(FEATURE, FEATURE)]
    layers.append(sl.Conv1d(FEATURE, FEATURE, 1, padding="same"))
    for error in [Signal(), *memory_errors(x.backend)]:

        def fail(*args, error=error, **kwargs):
            raise error

        monkeypatch.setattr(type(x.backend), primitive, fail)
        with pytest.raises(type(error)) as caught:
            call(x, layers)
        assert caught.value is error


@pytest.mark.parametrize("condition", [np.bool_(True), np.array(True), [True]])
def test_the_error_of_a_callback_is_not_explained(backend, condition):
    with pytest.raises(KeyError, match="mine"):
        sl.cond(condition, lambda: {}["mine"], dict)


def test_an_array_without_axes_is_not_blamed_for_another_argument(backend):
    with pytest.raises(sl.errors.DTypeError, match="for false_fn"):
        sl.cond(np.bool_(False), dict, None)
