"""Packed storage: when it is chosen, what stays packed, and that no value tells."""

import numpy as np
import pytest

import seqloom as sl
from seqloom import Dim
from seqloom.errors import ArgumentError, ConfigError, DimError
from seqloom.tensor import packed
from tests.core.test_dim import ragged, refill, values


def batch_of(lengths, features=4):
    batch, feature = Dim(len(lengths), name="batch"), Dim(features, name="feature")
    data = np.random.default_rng(0).standard_normal((len(lengths), max(lengths), features), "float32")
    time = ragged(lengths, batch)
    return sl.convert_to_tensor(data, dims=[batch, time, feature]), data, np.arange(max(lengths)) < np.c_[lengths]


@pytest.mark.parametrize(
    "lengths, features, switches, expected",
    [
        ([64, 16], 256, {}, True),
        ([64, 62], 1024, {}, False),  # Too little padding.
        ([64, 16], 4, {}, False),  # Too little work.
        ([64, 16], 256, {"packing": False}, False),
        ([64, 62], 4, {"packing": True}, True),
        ([64, 16], 256, {"packing": True, "conformer_norm_masking": False}, False),
        ([64, 16], 256, {"masked_ops": frozenset()}, False),
    ],
)
def test_a_linear_layer_packs_where_that_pays(backend, device, lengths, features, switches, expected):
    x, data, real = batch_of(lengths, features)
    linear = sl.Linear(x.dims[2], Dim(features))
    with sl.switches_ctx(**switches):
        y = linear(x)
    assert sl.is_packed(y) == (expected and (device == "cpu" or "packing" in switches))
    np.testing.assert_allclose(values(y)[real], (data @ values(linear.weight))[real], atol=5e-3)


def test_a_misspelt_switch_is_refused():
    with pytest.raises(ArgumentError, match="Did you mean 'packing'"), sl.switches_ctx(pakcing=False):
        pass
    with pytest.raises(ConfigError, match="masked_ops must be a set"), sl.switches_ctx(masked_ops={"convolution"}):
        pass


@pytest.mark.parametrize("container", [set, tuple, list])
def test_masked_ops_become_a_frozenset(container):
    with sl.switches_ctx(masked_ops=container(["conv"])) as switches:
        assert {switches} == {sl.switches.Switches(masked_ops=frozenset({"conv"}))}


def test_only_real_frames_are_stored_and_operands_are_indexed_by_row(backend):
    x, data, real = batch_of([3, 0, 2])
    batch, time, feature = x.dims
    per_sequence, per_frame = sl.range_over_dim(batch, dtype="float32"), sl.range_over_dim(time, dtype="float32")
    y = per_frame * 10 + packed(x) * per_sequence + x.copy_transpose([feature, time, batch])
    assert sl.is_packed(y) and y.dims == x.dims and tuple(y.storage.shape) == (5, 4)
    expected = np.arange(3)[:, None] * 10 + data * np.arange(3)[:, None, None] + data
    np.testing.assert_allclose(values(y)[real], expected[real], rtol=1e-6)


def test_a_second_ragged_dim_unpacks(backend):
    x, data, real = batch_of([3, 1])
    other = ragged([1, 2], x.dims[0])
    y = packed(x) + sl.ones([x.dims[0], other])
    assert not sl.is_packed(y) and y.dims == (*x.dims, other)
    np.testing.assert_allclose(values(y)[real], np.repeat(data[..., None] + 1, 2, -1)[real])


def test_a_packed_tensor_outlives_its_dims_sizes(backend):
    x, data, real = batch_of([3, 1])
    y = packed(x)
    refill(x.dims[1], [1, 1])
    assert np.array_equal(values(y)[real], data[real])


def test_writing_to_the_raw_array_is_seen(backend):
    x, data, _ = batch_of([3, 1])
    if not x.backend.mutable_arrays:
        pytest.skip("this backend's arrays cannot be written to")
    y = packed(x)
    y.raw_tensor[1] = 100.0  # The padding too, which was known to be 0 until now.
    np.testing.assert_allclose(values(sl.reduce_sum(y, axis=x.dims[1])), [data[0].sum(0), [100] * 4], rtol=1e-6)


@pytest.mark.parametrize("store", [sl.identity, packed])
def test_a_product_over_the_batch_skips_the_padding(backend, store):
    x, data, real = batch_of([3, 1])
    batch = x.dims[0]
    expected = (data * real[..., None]).sum(0)
    for a, b in ((store(x), sl.ones([batch])), (sl.ones([batch]), store(x))):
        product = sl.matmul(a, b, reduce=batch)
        assert np.allclose(values(product), expected)


@pytest.mark.parametrize("lengths", [[2], [3, 1]])
def test_sizes_for_another_number_of_sequences_are_refused(backend, lengths):
    batch = Dim(None, name="batch")
    time = ragged(lengths, batch)
    x = sl.convert_to_tensor(np.ones((3, 3), "float32"), dims=[batch, time])
    for op in (packed, lambda x: sl.reduce_sum(x, axis=time)):
        with pytest.raises(DimError, match=f"3 entries for 'batch'.* has sizes for {len(lengths)}"):
            op(x)
