"""A sequence gives the same values and gradients in a batch as it does alone, however the batch is stored."""

import inspect
import math

import numpy as np
import pytest

import seqloom as sl
from tests.core.registry import CASES, EXEMPTIONS
from tests.core.registry.inputs import (
    FIELDS,
    FLOATS,
    Inputs,
    Storage,
    assert_same_entries,
    draw_sequences,
    export,
    real_entries,
    to_backend,
)

STORAGES = [
    Storage(junk=50.0),
    Storage(junk=math.nan, spare=1, reverse_axes=True),
    Storage(junk=-50.0, spare=3, rotate_dims=True, pack=("y", "labels", "mask")),
    Storage(junk=50.0, reverse_axes=True, rotate_dims=True, pack=tuple(FIELDS)),
]


class Outcome:
    """What a case gives for a batch: each result by sequence, and maybe the gradients of the inputs and parameters."""

    def __init__(self, call, parameters, sequences, storage, *, differentiate, whole_batch):
        backend, raws = sl.get_backend(), to_backend(storage.arrays(sequences))
        own_arrays = [parameter.storage for parameter in parameters]

        def run(arrays):
            inputs = Inputs(raws | dict(zip(FLOATS, arrays, strict=False)), storage)
            for parameter, array in zip(parameters, arrays[len(FLOATS) :], strict=True):
                parameter.storage = array
            sl.set_random_seed(3)
            with sl.switches_ctx(packing=bool(storage.pack)):
                results = call(inputs)
            assert results, "the case returns no tensor"
            self.results = [real_entries(export(result, inputs.batch), len(sequences)) for result in results]
            counted = [result for result in results if whole_batch or inputs.batch in result.dims]
            return _objective(counted).raw_tensor if differentiate else None

        arrays = [*(raws[name] for name in FLOATS), *own_arrays]
        if not differentiate:
            run(arrays)
            return
        gradients = [backend.to_numpy(gradient) for gradient in backend.gradients(run, arrays)]
        for parameter, array in zip(parameters, own_arrays, strict=True):
            parameter.storage = array
        self.input_gradients = [g.T if storage.reverse_axes else g for g in gradients[: len(FLOATS)]]
        self.parameter_gradients = gradients[len(FLOATS) :]


def _objective(results):
    """A sum over the real entries, bent so that each gets a gradient of its own."""
    total = sl.zeros([])
    for result in results:
        if sl.is_float_dtype(result.dtype):
            finite = sl.where(sl.is_finite(result), result, 0.0).copy_masked(0.0)
            total += sl.cast(sl.reduce_sum(sl.sin(finite + 0.5), axis=finite.dims), "float32")
    return total


def _assert_same_gradients(got, references, message):
    options = {"rtol": 1e-3, "atol": 1e-4, "equal_nan": False}
    for i, (name, gradient) in enumerate(zip(FLOATS, got.input_gradients, strict=True)):
        expected = np.zeros_like(gradient)  # The padding gets none.
        for place, row in enumerate(row for reference in references for row in reference.input_gradients[i]):
            expected[place, : len(row)] = row
        np.testing.assert_allclose(gradient, expected, **options, err_msg=f"gradient of {name}, {message}")
    for i, gradient in enumerate(got.parameter_gradients):
        expected = sum(reference.parameter_gradients[i] for reference in references)
        np.testing.assert_allclose(gradient, expected, **options, err_msg=f"gradient of parameter {i}, {message}")


@pytest.mark.parametrize("title", CASES)
def test_padding_never_shows(backend, title):
    case = CASES[title]
    (call, module), sequences = case.prepare(), draw_sequences(case.min_length)
    parameters = [p for p in module.parameters() if p.trainable is not False and not p.auxiliary] if module else []
    has_gradients = case.gradients and sl.get_backend().trainer_class() is not None

    def outcome(batch, storage):
        # NaN in the padding is harmless to values only.
        differentiate = has_gradients and not math.isnan(storage.junk)
        return Outcome(call, parameters, batch, storage, differentiate=differentiate, whole_batch=case.whole_batch)

    references = [outcome(batch, Storage()) for batch in ([sequences] if case.whole_batch else zip(sequences))]
    for storage in STORAGES:
        got = outcome(sequences, storage)
        for i, result in enumerate(got.results):
            expected = [entries for reference in references for entries in reference.results[i]]
            assert_same_entries(result, expected, f"result {i}, {storage}")
        if hasattr(got, "input_gradients"):
            _assert_same_gradients(got, references, storage)


def public_names(module=sl, prefix=""):
    own = [name for name, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
    for name in getattr(module, "__all__", own):
        value = getattr(module, name)
        if inspect.ismodule(value) and prefix + name not in EXEMPTIONS:
            yield from public_names(value, f"{prefix}{name}.")
        elif not name.startswith("_"):
            yield prefix + name


def test_every_public_name_is_registered_or_exempted():
    registered = {name for case in CASES.values() for name in case.names}
    assert sorted(set(public_names()) - registered - set(EXEMPTIONS)) == []


def test_the_registry_holds_only_names_that_exist():
    for name in {name for case in CASES.values() for name in case.names} | set(EXEMPTIONS):
        value = sl
        for part in name.split("."):
            assert hasattr(value, part), name
            value = getattr(value, part)
