"""Attention and convolution have forms for packed tensors. They must give what the padded forms give."""

import numpy as np
import pytest

import seqloom as sl
from seqloom import Dim
from seqloom.ops.attention import packed as packed_attention
from seqloom.tensor import packed, unpacked
from tests.core.test_dim import ragged, values

FEATURE, IMAGE_ROWS = Dim(8, name="feature"), Dim(5, name="rows")


@pytest.fixture(autouse=True)
def _pays_at_any_size(monkeypatch):
    monkeypatch.setattr(packed_attention, "COST_OF_A_CALL", 0)


def assert_same_packed_and_padded(function, lengths, *inner, stays_packed=True):
    """Compare ``function(x, time)`` in its values, and in its gradient where the backend has one."""
    batch, backend = Dim(len(lengths)), sl.get_backend()
    time = ragged(lengths, batch)
    data = sl.random_normal([batch, time, *inner])

    def run(store, raw):
        with sl.switches_ctx(packing=False):
            y = function(store(sl.convert_to_tensor(raw, dims=data.dims)), time)
        if store is packed and data.device == "cpu":
            assert sl.is_packed(y) == stays_packed
        return unpacked(y).copy_masked(0.0)

    def objective(store):
        def total(raws):
            y = run(store, raws[0])
            return sl.reduce_sum(sl.sin(y), axis=y.dims).raw_tensor

        return total

    got, expected = run(packed, data.raw_tensor), run(sl.identity, data.raw_tensor)
    assert got.dims == expected.dims
    np.testing.assert_allclose(values(got), values(expected), atol=2e-5)
    if backend.name != "numpy":
        got, expected = (backend.gradients(objective(store), [data.raw_tensor])[0] for store in (packed, sl.identity))
        np.testing.assert_allclose(backend.to_numpy(got), backend.to_numpy(expected), atol=1e-4)


@pytest.mark.parametrize("lengths", [[7, 1, 4, 2, 7], [70, 2], [3, 0, 5]], ids=str)
@pytest.mark.parametrize("value_size", [8, 4])
@pytest.mark.parametrize(
    "cls", [sl.SelfAttention, sl.CausalSelfAttention, sl.RelPosSelfAttention, sl.RelPosCausalSelfAttention]
)
def test_self_attention(backend, cls, value_size, lengths):
    attention = cls(FEATURE, FEATURE, key_dim_total=8, value_dim_total=value_size, num_heads=2)

    def attend(x, time):
        y = attention(x, axis=time)
        return y[0] if isinstance(y, tuple) else y

    assert_same_packed_and_padded(attend, lengths, FEATURE, stays_packed=0 not in lengths)


def test_cross_attention(backend):
    attention = sl.CrossAttention(FEATURE, FEATURE, FEATURE, key_dim_total=8, value_dim_total=8, num_heads=2)
    memory = sl.random_normal([Dim(3), Dim(6), FEATURE]).raw_tensor

    def attend(x, time):
        (batch,) = time.size_dims
        encoded = sl.convert_to_tensor(memory, dims=[batch, ragged([2, 6, 1], batch), FEATURE])
        return attention(
            x, attention.transform_encoder(packed(encoded) if sl.is_packed(x) else encoded, axis=encoded.dims[1])
        )

    assert_same_packed_and_padded(attend, [4, 1, 3], FEATURE)


@pytest.mark.parametrize(
    "size, options",
    [
        (3, {"padding": "same"}),
        (4, {"padding": "same", "groups": 8}),
        (5, {"padding": "same", "groups": 8}),
        (3, {"padding": "same", "strides": 3, "dilation_rate": 2}),
        (4, {"padding": "valid", "strides": 2}),
        (2, {"padding": 3, "strides": 2}),
    ],
    ids=str,
)
def test_convolution(backend, size, options):
    conv = sl.Conv1d(FEATURE, FEATURE, size, **options)
    conv.bias.initial = 0.5
    assert_same_packed_and_padded(lambda x, time: conv(x, in_spatial_dim=time)[0], [5, 24, 0, 1, 2], FEATURE)


@pytest.mark.parametrize("channels", [Dim(1), Dim(3)], ids=str)
def test_convolution_over_time_and_features(backend, channels):
    conv = sl.Conv2d(channels, FEATURE, (3, 2), padding="same", strides=(2, 3))
    assert_same_packed_and_padded(
        lambda x, time: conv(x, in_spatial_dims=[time, IMAGE_ROWS])[0], [5, 16, 1], IMAGE_ROWS, channels
    )
