"""``seqloom.testing`` has to notice faults, and say what they are."""

import functools
import subprocess
import sys

import numpy as np
import pytest

import seqloom as sl
from seqloom.backend import Backend, get_backend
from seqloom.backend.numpy_backend import NumpyBackend
from seqloom.errors import ArgumentError
from seqloom.testing import assert_same_alone_as_in_batch, assert_same_on_all_backends
from seqloom.testing.conformance import test_axes, test_coverage, test_elementwise
from seqloom.testing.conformance.checks import Check

TIME, FEATURES = sl.Dim(None, name="time"), sl.Dim(3, name="features")
INPUTS = {"x": {"dims": [sl.batch_dim, TIME, FEATURES], "dtype": "float32"}}


def failure_of(test, backend, device="cpu", **parameters):
    with pytest.raises(Exception) as caught:
        test(functools.partial(Check, backend, device), **parameters)
    return "\n".join([str(caught.value), *caught.value.__notes__])


def numpy_with(**methods):
    return type("Faulty", (NumpyBackend,), methods)()


def test_a_failure_names_the_function_the_inputs_and_the_expected_result():
    last_of_ties = numpy_with(argmax=lambda self, x, axis: x.shape[axis] - 1 - np.flip(x, axis).argmax(axis))
    assert failure_of(test_axes.test_argmax, last_of_ties) == (
        "The result is int64[2] [5, 5]\n"
        "Call: numpy.argmax(float32[2, 6] [[1., 3., 3., 0., 1., 3.], [2., 2., 2., 2., 2., 2.]], 1)\n"
        "Expected result: int64[2] [1, 0]"
    )


@pytest.mark.parametrize(
    ("cumsum", "message"),
    [
        (lambda self, x, axis: x.cumsum(axis), "The result is int64[2, 3]"),
        (lambda self, x, axis: x.cumsum(axis, x.dtype)[None], "The result is float32[1, 2, 3]"),
        (lambda self, x, axis: x.cumsum(axis, x.dtype, out=x), "The argument, after the call, is"),
        (lambda self, x, axis: x.cumsum(axis, x.dtype) + 0 * x.max(), "Call: numpy.cumsum(float32[2, 0]"),
    ],
    ids=["dtype", "shape", "in place", "empty axis"],
)
def test_faults_beside_the_values_are_found(cumsum, message):
    assert message in failure_of(test_axes.test_cumsum, numpy_with(cumsum=cumsum))


def test_a_wrong_gradient_is_found(training_backend, device, monkeypatch):
    backend = get_backend(training_backend)
    unary = backend.unary
    monkeypatch.setitem(vars(backend), "unary", lambda op, x: unary(op, backend.stop_gradient(x)))
    message = failure_of(test_elementwise.test_unary, backend, device, op="tanh")
    assert message.startswith("The gradient is float32[2, 3] [[0., 0., 0.], [0., 0., 0.]]")
    assert f"Call: {training_backend}.unary('tanh', " in message


def test_a_new_method_of_the_contract_needs_a_test():
    class Grown(Backend):
        def fourier(self, x): ...

    assert test_coverage.untested_methods(Grown) == ["fourier"]


def linear():
    return sl.Linear(FEATURES, sl.Dim(2))


def test_a_model_that_masks_passes(backend):
    assert_same_alone_as_in_batch(linear, lambda model, data: sl.softmax(model(data["x"]), axis=TIME), INPUTS)


@pytest.mark.parametrize(
    "leak",
    [
        lambda x: sl.reduce_sum(x, axis=TIME, use_mask=False),
        lambda x: x - sl.reduce_mean(x, axis=[sl.batch_dim, TIME]),
    ],
    ids=["padding", "other sequences"],
)
def test_a_leak_is_found(backend, leak):
    with pytest.raises(AssertionError, match=r"The output 'bad' of sequence 0 is .* in a padded batch, but .* alone"):
        assert_same_alone_as_in_batch(
            linear, lambda model, data: {"ok": data["x"], "bad": leak(model(data["x"]))}, INPUTS
        )


def test_a_difference_between_backends_is_found(training_backend):
    def forward(model, data):
        return model(data["x"]) + (0.01 if sl.get_selected_backend() == "numpy" else 0.0)

    with pytest.raises(AssertionError, match=f"'output' of sequence 0 is .* on {training_backend}, but .* on numpy"):
        assert_same_on_all_backends(linear, forward, INPUTS, backends=["numpy", training_backend])
    assert sl.get_selected_backend() == training_backend


def test_one_backend_is_no_comparison():
    with pytest.raises(ArgumentError, match="needs two backends"):
        assert_same_on_all_backends(linear, lambda model, data: data["x"], INPUTS, backends=["numpy"])


def run_pytest(folder, *arguments):
    command = [sys.executable, "-m", "pytest", "-q", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_other_projects_keep_their_options_and_do_not_import_seqloom(tmp_path):
    (tmp_path / "conftest.py").write_text("def pytest_addoption(parser): parser.addoption('--device')")
    (tmp_path / "test_it.py").write_text("import sys\ndef test_it(): assert 'seqloom' not in sys.modules")
    assert "1 passed" in run_pytest(tmp_path, "--device", "tpu").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--backend", "numpy", "-k", "test_nonzero"], "1 passed"),
        (["--backend", "numpi"], "there is no backend 'numpi'"),
        (["--backend", "numpy", "--device", "cuda"], "--device cuda needs a backend other than numpy"),
    ],
)
def test_the_suite_runs_from_any_folder(tmp_path, options, message):
    result = run_pytest(tmp_path, "--pyargs", "seqloom.testing", *options)
    assert message in result.stdout + result.stderr
    assert (result.returncode == 0) == ("passed" in message)
