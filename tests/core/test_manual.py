"""The examples in the manual's pages about core."""

import numpy as np

import seqloom as sl
from tests.core.test_dim import values
from tests.core.test_packing import batch_of
from tests.manual import run_examples


def test_dims():
    assert run_examples("docs/dims.md")["total"].raw_tensor.tolist() == [4 * 3, 2 * 3]


def test_the_readmes_pooling_starts_as_a_mean(backend):
    x, data, _ = batch_of([3, 1])
    pooled = run_examples("README.md")["AttentivePooling"](x.dims[2])(x, time=x.dims[1])
    np.testing.assert_allclose(values(pooled), [data[0].mean(0), data[1, 0]], atol=1e-6)


def test_the_architectures_op(backend):
    x, data, _ = batch_of([3, 1])
    result = run_examples("docs/architecture.md")["reduce_logsumexp"](sl.pack(x), axis=x.dims[1])
    np.testing.assert_allclose(values(result), [np.logaddexp.reduce(data[0]), data[1, 0]], atol=1e-6)
