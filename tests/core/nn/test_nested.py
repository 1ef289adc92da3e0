"""Ops on nested state."""

import numpy as np
import pytest

import seqloom as sl
from seqloom.errors import ArgumentError
from tests.core.nn.support import FEATURE, Batch, assert_close, sizes, values


@pytest.fixture
def first(backend):
    return Batch((5, 1, 3))


@pytest.fixture
def second(first):
    return Batch((2, 6, 4), batch=first.batch, seed=1)


@pytest.fixture
def mask(first):
    return sl.convert_to_tensor([False, True, True], dims=[first.batch])


def test_gather_replaces_the_dims_whose_sizes_change(first):
    picked, dim_map = Batch((0, 0)), {}
    indices, shared = sl.convert_to_tensor([2, 1], dims=[picked.batch], sparse_dim=first.batch), sl.ones([FEATURE])
    state = sl.State(x=first.x, time=first.time, rest=(shared, None, 3))
    result = sl.nested.gather_nested(state, indices=indices, dim_map=dim_map)
    picked.assert_rows(result.x, [first.rows[2], first.rows[1]], result.time)
    assert values(result.x).shape == (2, 3, 6) and result.rest[0] is shared and result.rest[1:] == (None, 3)
    assert sl.nested.gather_nested(first.labels, indices=indices, dim_map=dim_map).dims == (picked.batch, result.time)


def test_where_chooses_sizes_too(first, second, mask):
    x, time = sl.nested.where_nested((first.x, first.time), (second.x, second.time), condition=mask)
    first.assert_rows(x, [second.rows[0], *first.rows[1:]], time)
    with pytest.raises(ArgumentError, match="only choose between tensors or dims"):
        sl.nested.where_nested([1], [2], condition=mask)


@pytest.mark.parametrize("extend", [True, False])
def test_mask_with_a_number(first, mask, extend):
    state = [first.x, sl.ones([]), first.time]
    x, shared, time = sl.nested.mask_nested(state, mask=mask, mask_value=-1.0, allow_dim_extension=extend)
    first.assert_rows(x, [np.full((5, 6), -1), *first.rows[1:]], time)
    assert_close(shared, [-1, 1, 1] if extend else 1)


def test_select_then_scatter(first, second, mask):
    where = {"mask": mask, "mask_cpu": sl.copy_to_device(mask, "cpu"), "dims": [first.batch]}
    (x, time, count), chosen, dim_map = sl.nested.masked_select_nested((first.x, first.time, sl.ones([])), **where)
    assert (x.dims, sizes(chosen), sizes(time), dim_map) == ((chosen, time, FEATURE), 2, [1, 3], {first.time: time})
    where |= {"in_dim": chosen, "masked_select_dim_map": dim_map}
    y, same, counts = sl.nested.masked_scatter_nested((-x, time, count + 1), (first.x, first.time, count), **where)
    assert same is first.time
    first.assert_rows(y, [first.rows[0], -first.rows[1], -first.rows[2]])
    assert_close(counts, [1, 2, 2])
    longer = sl.cum_concat_step(sl.zeros([FEATURE]), prev_accum=x, axis=time)
    y, merged = sl.nested.masked_scatter_nested(longer, (second.x, second.time), **where)
    first.assert_rows(y, [second.rows[0], *(np.pad(row, [(0, 1), (0, 0)]) for row in first.rows[1:])], merged)
