"""Each case of the registry against its NumPy formula: values, sizes and the order of the axes."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.core.registry import CASES
from tests.core.registry.inputs import Inputs, Storage, draw_sequences, to_backend


def values_of(tensor, batch, index):
    """The real part of one sequence, or of a result that has no batch dim."""

    def row(x):
        array = x.backend.to_numpy(x.raw_tensor)
        return array.take(index, x.dims.index(batch)) if batch in x.dims else array

    sizes = [row(dim.get_size_tensor()) for dim in tensor.dims if dim != batch]
    return row(tensor)[tuple(map(slice, sizes))]


@pytest.mark.parametrize("title", [title for title, case in CASES.items() if case.expected])
def test_values(backend, title):
    case, storage = CASES[title], Storage(junk=50.0)
    sequences = draw_sequences(case.min_length)
    inputs, (call, _) = Inputs(to_backend(storage.arrays(sequences)), storage), case.prepare()
    results, fields = call(inputs), [SimpleNamespace(**sequence) for sequence in sequences]
    for index, given in enumerate([fields] if case.whole_batch else fields):
        with np.errstate(all="ignore"):
            expected = case.expected(given)
        for i, (result, wanted) in enumerate(zip(results, expected if len(results) > 1 else [expected], strict=True)):
            got, wanted, place = values_of(result, inputs.batch, index), np.asarray(wanted), f"result {i} of {index}"
            assert (got.shape, got.dtype.kind) == (wanted.shape, wanted.dtype.kind), place
            np.testing.assert_allclose(got, wanted, rtol=2e-4, atol=2e-5, err_msg=place)
