"""What the registry's batch does not show: ops across its sequences, bools, and batches that hold nothing."""

import math

import numpy as np
import pytest

import seqloom as sl
from tests.core.ops.arrays import array, close, ragged, rows, tensor
from tests.core.registry import CASES
from tests.core.registry.inputs import FIELDS, LENGTHS, Inputs, Storage, draw_sequences, to_backend

TWO = sl.Dim(2, name="two")


@pytest.mark.parametrize("junk", [math.nan, 50.0, -50.0])
@pytest.mark.parametrize("pack", [sl.identity, sl.pack])
def test_ops_along_the_batch_skip_the_padding_of_time(backend, junk, pack):
    batch, time = ragged([1, 3, 2])
    x = pack(tensor([[4, junk, junk], [1, 2, 3], [0, 5, junk]], batch, time))
    assert array(sl.reduce_argmax(x, axis=batch)).tolist() == [0, 2, 1]
    assert array(sl.reduce_argmin(x, axis=batch)).tolist() == [2, 1, 1]
    assert array(sl.top_k(x, axis=batch, k=1)[0]).tolist() == [[4], [5], [3]]
    assert rows(sl.top_k_mask(x, axis=batch, k=1), batch, time) == [[True], [False, False, True], [False, True]]
    assert rows(sl.cumsum(x, spatial_dim=batch), batch, time) == [[4], [5, 2, 3], [5, 7]]
    weights = np.exp([[4, -math.inf, -math.inf], [1, 2, 3], [0, 5, -math.inf]])
    close(sl.softmax(x, axis=batch), weights / weights.sum(0))
    close(sl.exp(sl.log_softmax(x, axis=batch)), weights / weights.sum(0))


@pytest.mark.parametrize(("descending", "order"), [(False, [[2, 0, 1], [0]]), (True, [[0, 2, 1], [0]])])
def test_a_real_nan_is_sorted_before_the_padding(backend, descending, order):
    batch, time = ragged([3, 1])
    _, positions, dim = sl.sort(
        tensor([[1, math.nan, 0], [math.nan, 7, 7]], batch, time), axis=time, descending=descending
    )
    assert rows(positions, batch, dim) == order


def test_moving_bools_gives_bools(backend):
    batch, time = ragged([3, 1])
    x = tensor([[True, False, True], [True, True, True]], batch, time)
    cases = [
        (sl.pad(x, axes=[time], padding=[(1, 1)])[0], [[0, 1, 0, 1, 0], [0, 1, 0]]),
        (sl.pad(x, axes=[time], padding=[(time, 0)], value=1)[0], [[1, 1, 1, 1, 0, 1], [1, 1]]),
        (sl.shift_left(x, axis=time, pad_value=0), [[0, 1, 0], [0]]),
        (sl.slice(x, axis=time, start=-2)[0], [[0, 1], [1]]),
        (sl.slice(x, axis=time, size=2)[0], [[1, 0], [1, 0]]),
        (sl.reshape(x, [time], [sl.Dim(3)]), [[1, 0, 1], [1, 0, 0]]),
    ]
    for result, expected in cases:
        assert (result.dtype, rows(result, batch, *result.remaining_dims(batch))) == ("bool", expected)
    others = [
        sl.merge_dims(x, dims=[batch, time])[0],
        sl.split_dims(x, axis=time, dims=[sl.Dim(None), TWO]),
        sl.window(x, spatial_dim=time, window_dim=TWO)[0],
    ]
    assert [result.dtype for result in others] == ["bool"] * 3


def test_the_mean_of_nothing_is_zero(backend):
    batch, time = ragged([0, 0])
    frames, dim = sl.pack_padded(sl.ones([batch, time, TWO]), dims=[batch, time])
    close(sl.reduce_mean(frames, axis=dim), [0, 0])
    close(sl.reduce_mean(sl.ones([none := sl.Dim(0)]), axis=none), 0)


def test_all_frames_may_be_dropped(backend):
    batch, time = ragged([2, 1])
    result, dim = sl.repeat(sl.ones([batch, time]), in_spatial_dim=time, repeats=0)
    assert rows(result, batch, dim) == [[], []]


def test_a_draw_from_nothing_is_still_a_class(backend):
    assert array(sl.random_choice_with_replacement([], probs=sl.zeros([TWO]), axis=TWO)) in (0, 1)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("count", [0, 4])
@pytest.mark.parametrize("title", [title for title, case in CASES.items() if not case.build and not case.min_length])
def test_a_batch_without_frames_gives_arrays_that_fit_their_dims(backend, title, count):
    for storage in (Storage(), Storage(pack=tuple(FIELDS))):
        arrays = {name: values[:count] for name, values in storage.arrays(draw_sequences()).items()}
        arrays |= {name: arrays[name] * 0 for name in LENGTHS}
        arrays |= {name: arrays[name][:, :0] for name, field in FIELDS.items() if {*field.axes} & {*LENGTHS}}
        for result in CASES[title].prepare()[0](Inputs(to_backend(arrays), storage)):
            assert array(result).shape == tuple(dim.width for dim in result.dims)
