"""The examples in the manual's pages about core."""

import numpy as np
import pytest

import seqloom as sl
from tests.core.test_dim import values
from tests.core.test_packing import batch_of
from tests.manual import ROOT, run_examples


def table_rows(heading):
    """The cells of the table under a heading of the page about dims, without its head."""
    section = (ROOT / "docs/dims.md").read_text("utf8").split(f"## {heading}\n")[1].split("\n## ")[0]
    return [[cell.strip(" `") for cell in row.split("|")[1:-1]] for row in section.split("\n") if row[:2] == "| "][1:]


def test_dims(backend, device):
    if backend == "tensorflow" or device != "cpu":
        pytest.skip("the page calls methods of NumPy's and torch's arrays")
    names = run_examples("docs/dims.md")
    assert names["total"].raw_tensor.tolist() == [4 * 3, 2 * 3]
    product = names["reduce_product"](sl.pack(3 * names["x"]), axis=names["time"])
    assert values(product).tolist() == [[3**4] * 3, [3**2] * 3]


def test_the_everyday_calls():
    names = run_examples("docs/dims.md")
    size, lengths, width, mask, others, last, (rest, _), (renamed, _), number = (
        eval(code, {**names, "dim": names["feature"]}) for _, code in table_rows("Everyday calls")
    )
    assert (size, values(lengths).tolist(), width, others, number) == (3, [4, 2], 4, [names["batch"]], 6 * 3)
    assert values(mask).tolist() == [[1, 1, 1, 1], [1, 1, 0, 0]] and values(rest.num_elements()) == (3 + 1) * 3
    assert last.dims == (names["batch"], names["feature"]) and names["feature"] not in renamed.dims


@pytest.mark.parametrize("code, message, _", table_rows("Usual mistakes"))
def test_the_usual_mistakes_get_their_messages(code, message, _):
    names = run_examples("docs/dims.md")
    with pytest.raises(sl.SeqloomError, match=message):
        eval(code, names)


def test_the_readmes_pooling_starts_as_a_mean(backend):
    x, data, _ = batch_of([3, 1])
    pooled = run_examples("README.md")["AttentivePooling"](x.dims[2])(x, time=x.dims[1])
    np.testing.assert_allclose(values(pooled), [data[0].mean(0), data[1, 0]], atol=1e-6)


def test_the_architectures_op(backend):
    x, data, _ = batch_of([3, 1])
    result = run_examples("docs/architecture.md")["reduce_logsumexp"](sl.pack(x), axis=x.dims[1])
    np.testing.assert_allclose(values(result), [np.logaddexp.reduce(data[0]), data[1, 0]], atol=1e-6)
