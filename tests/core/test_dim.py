"""Dims: identity, algebra, and sizes that follow each step."""

import copy
import gc
import operator
import pickle
import random
import weakref

import numpy as np
import pytest

import seqloom as sl
from seqloom import Dim
from seqloom.errors import DimError
from seqloom.nn.arguments import require_input


def ragged(lengths, batch, name="time"):
    return Dim(sl.convert_to_tensor(np.array(lengths, "int32"), dims=[batch], device="cpu"), name=name)


def sizes(dim):
    tensor = dim.get_size_tensor()
    return tensor.backend.to_numpy(tensor.raw_tensor).tolist()


def values(tensor):
    return tensor.backend.to_numpy(tensor.raw_tensor)


def refill(dim, lengths):
    dim.dyn_size_ext.raw_tensor = sl.get_backend().from_numpy(np.array(lengths, "int32"), "cpu")


EQUAL = """
a+b == a+b; 2*a == a+a; (a+1)-1 == a; (a*b)//b == a; (a*b).div_left(a) == b; a+b-b == a; (a+b).sub_left(a) == b
-1+(1+a) == a; a+1+1 == a+2; -(-a) == a; a + -b == a-b; 2*a+a == 3*a; a*b+b == (a+1)*b; (a+b)*2 == a*2+b*2
2*(a*3) == 2*a*3; a//2//3 == a//6; a//b//c == a//(b*c); a.div_left(b).div_left(c) == a.div_left(b*c); a*2*3 == a*6
a.ceildiv_right(2).ceildiv_right(3) == a.ceildiv_right(6); (a*2).ceildiv_right(2) == a; (2*a).div_left(2) == a
(a*6)//2 == a*3; (a+b)*c//c == a+b; (c*(a+b)).div_left(c) == a+b; c*(a+b)//(a+b) == c; a+b+c-(b+c) == a
(a*b)*c == a*(b*c); (a+b)+c == a+(b+c); a.twin() == a.twin()
a+b != b+a; a*b != b*a; 2*a != a*2; a+b-a != b; 1+a+1 != a+2; 2*(a*3) != a*6; b*a//b != a; 2*(a+b) != 2*a+2*b
a+1 != b+1; a//2 != a.ceildiv_right(2); a//2 != a.div_left(2); a.twin() != a; a*1 is a; a+0 is a; a//1 is a
"""


@pytest.mark.parametrize("size", [12, None], ids=["static", "dynamic"])
@pytest.mark.parametrize("claim", [claim.strip() for claim in EQUAL.strip().replace("\n", ";").split(";")])
def test_algebra(claim, size):
    assert eval(claim, {name: Dim(size, name=name) for name in "abc"})


def test_derived_sizes_equal_the_same_arithmetic_on_each_length(backend):
    rng, batch = random.Random(0), Dim(4)
    ceil = (Dim.ceildiv_right, lambda x, n: -(-x // n))
    steps = [(operator.add,) * 2, (operator.mul,) * 2, (operator.floordiv,) * 2, ceil]
    for _ in range(60):
        leaves = [np.array([rng.randint(1, 9) for _ in range(4)]) for _ in range(2)]
        pool = [(ragged(leaf, batch), leaf) for leaf in leaves] + [(Dim(3), 3), (2, 2)]
        dim, expected = pool[0]
        for _ in range(4):
            (of_dims, of_numbers), (other, number) = rng.choice(steps), rng.choice(pool)
            dim, expected = of_dims(dim, other), of_numbers(expected, number)
        dim, expected = dim - 3, np.maximum(expected - 3, 0)
        assert np.array_equal(np.broadcast_to(sizes(dim), 4), expected), dim
        assert dim.width >= expected.max()


def test_equality_is_identity():
    a = Dim(3, name="a")
    assert a != Dim(3, name="a")
    assert a.copy() == a and a.copy() is not a and hash(a.copy()) == hash(a)
    assert a.copy(same_as_self=False) != a and a.copy(same_as_self=False).dimension == 3
    assert copy.copy(a) is a and copy.deepcopy([a])[0] is a
    assert Dim(None, kind=Dim.Types.Batch) == sl.batch_dim
    with pytest.raises(AttributeError):
        a.dimension = 4


def test_derived_dims_follow_new_sizes(backend):
    time = ragged([4, 2], Dim(2))
    half = (time + 1).ceildiv_right(2)
    assert (sizes(half), half.width) == ([3, 2], 3)
    refill(time, [1, 8])
    assert (sizes(half), int(half.get_dim_value())) == ([1, 5], 5)
    assert values(half.get_mask()).sum(1).tolist() == [1, 5]


def test_reassigning_an_edited_array_is_noticed():
    time = ragged([4, 2], Dim(2))
    assert sizes(time + 1) == [5, 3]
    time.dyn_size_ext.raw_tensor += 1
    assert sizes(time + 1) == [6, 4]


def test_reset_keeps_the_template_and_the_users_tensor():
    batch = Dim(2)
    lengths = sl.convert_to_tensor(np.array([4, 2], "int32"), dims=[batch])
    time = Dim(lengths, name="time")
    time.reset_eager()
    assert (time.dyn_size, time.dyn_size_ext.dims, (time + 1).dyn_size_ext.dims) == (None, (batch,), (batch,))
    assert lengths.raw_tensor.tolist() == [4, 2]
    with pytest.raises(DimError, match=r"sizes of 'time'.*has none yet"):
        time.get_mask()


@pytest.mark.parametrize("sizes_first", [True, False])
def test_an_array_may_be_wider_than_its_longest_sequence(backend, sizes_first):
    batch = Dim(2)
    time = Dim(sl.Tensor("sizes", [batch], "int32"))
    if sizes_first:
        refill(time, [3, 1])
    x = sl.convert_to_tensor(np.ones((2, 5), "float32"), dims=[batch, time])
    if not sizes_first:
        refill(time, [3, 1])
    assert (time.width, (time + 1).width) == (5, 6)
    assert values(sl.reduce_sum(x * sl.cast(sl.range_over_dim(time), "float32"), axis=time)).tolist() == [3, 0]


def test_an_array_narrower_than_its_sequences_is_refused(backend):
    batch = Dim(2)
    time = ragged([7, 1], batch)
    with pytest.raises(DimError, match=r"5 positions for 'time'.*longest sequence has 7"):
        sl.reduce_sum(sl.convert_to_tensor(np.ones((2, 5), "float32"), dims=[batch, time]), axis=time)


def test_the_batch_dim_takes_its_size_from_the_latest_array(backend):
    for size in (3, 5, 2):
        x = sl.convert_to_tensor(np.ones(size, "float32"), dims=[sl.batch_dim])
        assert values(x + sl.ones([sl.batch_dim])).tolist() == [2] * size
        assert int(values(x.num_elements())) == size


def test_capacity_is_skipped(backend):
    static, batch = Dim(3, capacity=5), Dim(2)
    x = sl.convert_to_tensor(np.arange(5, dtype="float32"), dims=[static])
    assert [float(values(f(x, axis=static))) for f in (sl.reduce_sum, sl.reduce_mean, sl.reduce_max)] == [3, 1, 2]
    time = Dim(ragged([2, 1], batch).dyn_size_ext, capacity=4)
    assert values(time.get_mask()).tolist() == [[True, True, False, False], [True, False, False, False]]
    rows = Dim(sl.convert_to_tensor(2, device="cpu"), capacity=4)
    assert rows.need_masking() and float(values(sl.reduce_sum(sl.ones([rows]), axis=rows))) == 2


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: Dim(-1), "from 0 up"),
        (lambda: Dim(2.5), "from 0 up"),
        (lambda: Dim([4, 2]), "For one size per sequence"),
        (lambda: Dim(np.array([4, 2])), "For one size per sequence"),
        (lambda: Dim(5, capacity=3), "capacity 3"),
        (lambda: Dim(5, capacity="9"), "must be an int"),
        (lambda: Dim(3).declare_same_as(3), "another Dim"),
        (lambda: Dim(4) // 0, "divided by zero"),
        (lambda: Dim(4) + 0.5, "Dim or an int"),
        (lambda: ragged([2, -1], Dim(2)).get_mask(), "must not be negative"),
        (lambda: Dim(sl.ones([Dim(2)])).get_mask(), "must be integers"),
        (lambda: Dim(3).declare_same_as(Dim(4)), "sizes differ"),
        (lambda: setattr(Dim(None), "dyn_size_ext", np.ones(2)), "must be a Tensor"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(DimError, match=message):
        make()


@pytest.mark.parametrize("direction", [1, -1])
def test_declared_dims_share_sizes_vocabulary_and_derived_dims(direction):
    known, unknown = ragged([4, 2], Dim(2)), Dim(None, vocab="words")
    longer = unknown + 1
    Dim.declare_same_as(*(known, unknown)[::direction])
    assert known == unknown and len({known, unknown}) == 1 and known.vocab == "words"
    assert sizes(unknown) == [4, 2] and sizes(longer) == [5, 3] and longer == known + 1


def test_a_dim_declared_static_makes_its_derived_dims_static():
    unknown = Dim(None)
    double = unknown * 2
    unknown.declare_same_as(Dim(4))
    assert (unknown.dimension, double.dimension) == (4, 8)


def test_a_dim_can_be_declared_the_same_as_each_steps_new_dim():
    batch, out = Dim(2), Dim(None)
    for step in range(1500):  # More than the recursion limit.
        out.reset_eager()
        out.declare_same_as(ragged([step, 1], batch))
    assert sizes(out) == [1499, 1]


def test_match_priority_picks_the_axis(backend):
    dim = Dim(2, name="d")
    matrix = np.array([[1, 2], [3, 4]], "float32")
    for dims, axis in (([dim.copy(match_priority=1), dim], 0), ([dim, dim.copy(match_priority=1)], 1)):
        x = sl.convert_to_tensor(matrix, dims=dims)
        assert values(sl.reduce_sum(x, axis=dim)).tolist() == matrix.sum(axis).tolist()
        shift = sl.convert_to_tensor(np.array([10, 20], "float32"), dims=[dim])
        assert values(x + shift).tolist() == (matrix + np.expand_dims([10, 20], 1 - axis)).tolist()
    with pytest.raises(DimError, match="cannot tell which axis"):
        sl.reduce_sum(sl.convert_to_tensor(matrix, dims=[dim, dim]), axis=dim)


def test_pickling_makes_new_dims_that_keep_their_relations():
    time = ragged([4, 2], sl.batch_dim)
    dims = [time, time + 1, time.copy(match_priority=1), sl.batch_dim, sl.single_step_dim]
    new, longer, alias, batch, step = pickle.loads(pickle.dumps(dims))
    assert new != time and longer == new + 1 and alias == new and alias.match_priority == 1
    assert batch is sl.batch_dim and step is sl.single_step_dim and sizes(longer) == [5, 3]


def test_an_alias_of_single_step_dim_is_no_missing_axis():
    require_input(sl.zeros([]), sl.single_step_dim.copy(match_priority=1))
    with pytest.raises(DimError):
        require_input(sl.zeros([]), Dim(1))


def test_a_models_dims_do_not_keep_past_steps_alive():
    heads, batch = Dim(4), Dim(2)
    time = ragged([4, 2], batch)
    sl.merge_dims(sl.zeros([batch, time, heads]), dims=[time, heads])
    assert (heads * time + heads).width == 20
    reference = weakref.ref(time)
    del time
    gc.collect()
    assert reference() is None


def test_a_dim_made_from_the_sizes_of_another_changes_alone(backend):
    time = ragged([3, 1], Dim(2))
    for other in (Dim(time.dyn_size_ext), Dim(None, dyn_size_ext=time.dyn_size_ext)):
        refill(other, [1, 1])
        assert sizes(other) == [1, 1] and sizes(time) == [3, 1]


def test_a_new_batch_dim_brings_its_size(backend):
    for count in (2, 5):
        assert Dim(sl.convert_to_tensor(count), kind=Dim.Types.Batch).width == count


def test_writing_to_masks_and_derived_sizes_does_not_change_the_dim(backend):
    if not sl.get_backend().mutable_arrays:
        pytest.skip("its arrays cannot be written to")
    longer = ragged([2, 0], Dim(2)) + 1
    longer.get_size_tensor().raw_tensor[...] = 0
    longer.get_mask().raw_tensor[...] = False
    assert sizes(longer) == [3, 1]
    assert values(longer.get_mask()).tolist() == [[True, True, True], [True, False, False]]


def test_an_out_dim_that_a_model_keeps_follows_each_step(backend):
    batch, pooled, renamed = Dim(2), Dim(None), Dim(None)
    time = ragged([1, 1], batch)
    for lengths in ([4, 2], [8, 6], [2, 2]):
        refill(time, lengths)
        x = sl.ones([batch, time])
        y, _ = sl.max_pool1d(x, pool_size=2, in_spatial_dim=time, out_spatial_dim=pooled)
        assert values(sl.reduce_sum(y, axis=pooled)).tolist() == [length // 2 for length in lengths]
        y, _ = sl.replace_dim(x, in_dim=time, out_dim=renamed)
        assert values(sl.reduce_sum(y, axis=renamed)).tolist() == lengths


FORMS = "a+b; b+a; a*b; b*a; a+b+1; (a+b)*2; b*(a+1); a//b; b.ceildiv_right(a); (b-a)+2; (a-1)*b; a.twin()+b; b-(a-1)"


@pytest.mark.parametrize("form", FORMS.split("; "))
@pytest.mark.parametrize("order", ["abc", "cab", "bca", "cba"])
@pytest.mark.parametrize("target", ["c", "b", "c+1", "c-2"])
def test_dims_that_were_derived_before_a_merge_equal_those_derived_after(form, order, target):
    batch, given = Dim(3), {"b": np.array([9, 3, 5]), "c": np.array([4, 3, 8])}
    dims = {name: ragged(given[name], batch, name) if name in given else Dim(None, name=name) for name in order}
    other = eval(target, dims)
    earlier = [eval(form, {**dims, "a": a}) for a in (dims["a"], other)]
    dims["a"].declare_same_as(other)
    # A constant is a new dim each time, and a difference within a difference has more than one normal form.
    if earlier[0].is_dynamic() and target != "c-2":
        assert earlier[0] == eval(form, dims) and (earlier[1] == earlier[0] or "twin" in form)
    a, b = eval(target, given), given["b"]
    special = {
        "b.ceildiv_right(a)": -(-b // a),
        "(b-a)+2": np.maximum(b - a, 0) + 2,
        "a.twin()+b": a + b,
        "b-(a-1)": np.maximum(b - (a - 1), 0),
    }
    expected = special[form] if form in special else eval(form, {"a": a, "b": b})
    assert np.array_equal(np.broadcast_to(sizes(earlier[0]), 3), expected)


@pytest.mark.parametrize("name", ["a//b", "b*3*(a//b)", "a//(b*c)", "a//b*c", "c*(a+b)", "a-b//c", "(a+1)//2"])
def test_a_derived_dim_is_named_by_python_for_its_size(name):
    numbers = {"a": 100, "b": 7, "c": 3}
    dim = eval(name, {letter: Dim(size, name=letter) for letter, size in numbers.items()})
    assert (dim.name, dim.dimension) == (name, eval(name, numbers))
