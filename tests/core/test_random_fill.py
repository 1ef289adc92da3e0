"""Filling templates with random values."""

import numpy as np
import pytest

import seqloom as sl
from seqloom.errors import DTypeError
from seqloom.random_fill import tensor_dict_fill_random_numpy_, tensor_fill_random_numpy_


def filled(seed):
    batch = sl.Dim(None, name="batch")
    time = sl.Dim(sl.Tensor("lengths", [batch], "int32"), name="time")
    data = sl.TensorDict()
    data["longer"] = sl.Tensor("longer", [batch, time + 1, sl.Dim(200)], "float32")
    data["labels"] = sl.Tensor("labels", [batch, time, sl.Dim(20)], sparse_dim=sl.Dim(4))
    data["flags"] = sl.Tensor("flags", [batch, time], "bool")
    tensor_dict_fill_random_numpy_(data, rnd=seed, dyn_dim_min_sizes={time: 3}, dyn_dim_max_sizes={time: 6, batch: 5})
    return time.dyn_size, *(x.raw_tensor for x in data.data.values())


def test_values_and_sizes_keep_to_their_limits():
    lengths, floats, labels, flags = filled(1)
    assert (lengths.min(), lengths.max(), floats.shape, labels.shape) == (3, 6, (5, 7, 200), (5, 6, 20))
    assert (floats.mean(), floats.std()) == pytest.approx((0, 1), abs=0.05)
    assert (set(labels.ravel()), set(flags.ravel())) == ({0, 1, 2, 3}, {False, True})
    assert np.array_equal(filled(1)[1], floats) and not np.array_equal(filled(2)[1], floats)


def test_only_templates_are_filled():
    x = sl.Tensor("x", [sl.Dim(100)], "int64")
    assert tensor_fill_random_numpy_(x, min_val=3, max_val=5) and not tensor_fill_random_numpy_(x)
    assert set(x.raw_tensor) == {3, 4, 5}
    with pytest.raises(DTypeError, match="strings"):
        tensor_fill_random_numpy_(sl.Tensor("tag", [], "string"))
