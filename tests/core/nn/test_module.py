"""Modules as holders of parameters: names, copies, lists, hooks, parametrizations and building them from dicts."""

import copy
import functools
import math
import pickle

import numpy as np
import pytest

import seqloom as sl
from seqloom.errors import ArgumentError, DimError, DTypeError
from seqloom.models import FeedForward
from tests.core.nn.support import FEATURE, HIDDEN, Batch, assert_close, gradients, randomize, training, values


def tree():
    root = sl.Module()
    root.block = sl.Module()
    root.block.inner = sl.Linear(FEATURE, HIDDEN, with_bias=False)
    root.norm = sl.RMSNorm(HIDDEN)
    root.tied, root._unseen, root.block.parent = root.block.inner.weight, [sl.Parameter([])], root
    return root


def names(pairs):
    return [name for name, _ in pairs]


def test_names_come_breadth_first_and_once():
    root = tree()
    assert names(root.named_modules()) == ["", "block", "norm", "block.inner"]
    assert names(root.named_modules(include_self=False, prefix="m", memo={id(root.norm)})) == [
        "m.block",
        "m.block.inner",
    ]
    assert list(root.children()) == [root.block, root.norm]
    assert names(root.named_parameters()) == ["tied", "norm.scale"]
    assert names(root.named_parameters(recurse=False)) == ["tied"]
    assert names(root.named_parameters(unique=False)) == ["tied", "block.inner.weight", "norm.scale"]


def test_paths_and_apply():
    root, visited = tree(), []
    root.set_deep("block.inner.extra", 3)
    assert root.get_deep("block.inner.extra") == 3
    root.apply(visited.append)
    assert visited.index(root.block.inner) < visited.index(root.block) < visited.index(root) == 3


def test_to_converts_only_floats(backend):
    root = tree()
    root.count, before = sl.Parameter([], "int32", initial=7), values(root.tied)
    root.to(dtype="float64")
    assert (root.tied.dtype, root.count.dtype) == ("float64", "int32")
    assert_close(root.tied, before)


def test_a_copy_is_initialised_again_unless_shared(backend):
    original = sl.Linear(FEATURE, HIDDEN)
    original.bias.assign(3)
    twin = copy.deepcopy(original)
    assert twin.out_dim is HIDDEN and not values(twin.bias).any()
    assert (values(twin.weight) != values(original.weight)).all()
    with sl.set_parameter_copy_behavior_ctx("share"):
        assert copy.deepcopy(original).weight is original.weight
    assert_close(pickle.loads(pickle.dumps(original)).bias, np.full(8, 3))


def test_which_parameters_are_trained(backend):
    options = [{}, {"auxiliary": True}, {"dtype": "int32"}, {"trainable": False}]
    assert [sl.Parameter([FEATURE], **option).is_trained for option in options] == [True, False, False, False]
    with pytest.raises(DimError, match="static dims"):
        sl.Parameter([Batch().time])


def test_assign_broadcasts_and_adds(backend):
    parameter = sl.Parameter([FEATURE, HIDDEN], initial=sl.range_over_dim(HIDDEN))
    parameter.assign_add(sl.range_over_dim(FEATURE, dtype="float32"))
    assert_close(parameter, np.add.outer(np.arange(6), np.arange(8)))


def test_assign_key(backend):
    parameter, expected, three = sl.Parameter([FEATURE, HIDDEN]), np.zeros((6, 8)), sl.Dim(3, name="three")
    three_values = sl.convert_to_tensor([7.0, 8.0, 9.0], dims=[three])
    parameter.assign_key(HIDDEN, -1, None, sl.range_over_dim(FEATURE))
    expected[:, -1] = np.arange(6)
    parameter.assign_key(FEATURE, slice(1, None, 2), three, three_values)
    expected[1::2] = [[7], [8], [9]]
    parameter.assign_key(HIDDEN, sl.convert_to_tensor([4, 0, 2], dims=[three]), three, -three_values)
    expected[:, [4, 0, 2]] = [-7, -8, -9]
    parameter.assign_key([FEATURE, HIDDEN], [0, slice(3)], [None, three], 0.5)
    expected[0, :3] = 0.5
    assert_close(parameter, expected)
    with pytest.raises(DimError, match="key_dim"):
        parameter.assign_key(FEATURE, slice(2), three, three_values)


@pytest.mark.parametrize(
    ("initial", "shape", "stddev", "bound"),
    [
        (sl.init.Glorot(), (100, 300), 200**-0.5, (3 / 200) ** 0.5),
        (sl.init.HeUniform(), (30, 50, 4, 5), (2 / 1000) ** 0.5, (6 / 1000) ** 0.5),
        (sl.init.He(mode="fan_out"), (100, 300), (2 / 300) ** 0.5, 2 * (2 / 300) ** 0.5 / 0.87962566),
        (sl.init.VarianceScaling(4.0, distribution="untruncated_normal"), (30000,), (4 / 30000) ** 0.5, None),
        (sl.init.Normal(2.0), (100, 300), 2 * 0.87962566, 4),
    ],
)
def test_initialisers(backend, initial, shape, stddev, bound):
    drawn = values(sl.Parameter([sl.Dim(size) for size in shape], initial=initial))
    assert drawn.std() == pytest.approx(stddev, rel=0.02)
    assert abs(drawn).max() == pytest.approx(bound, rel=0.01) if bound else abs(drawn).max() > 3 * stddev


def test_lists_number_their_items():
    a, b, c = (sl.RMSNorm(FEATURE) for _ in range(3))
    layers = sl.ModuleList(a).append(b).extend([c])
    assert (len(layers), layers[-1], layers[1:].items()) == (3, c, [("0", b), ("1", c)])
    del layers[0]
    layers[1:] = [a, c]
    assert list(layers) == [b, a, c]
    assert names(layers.named_parameters()) == ["0.scale", "1.scale", "2.scale"]
    assert names(sl.ParameterList({"x": a.scale}).named_parameters()) == ["x"]
    with pytest.raises(DTypeError, match="holds instances of Parameter"):
        sl.ParameterList([a])


def test_appending_never_replaces_an_item_that_has_a_number_as_its_key():
    a, b, c = (sl.RMSNorm(FEATURE) for _ in range(3))
    assert sl.ModuleList({1: a, "x": b}).extend([c, a]).keys() == ["1", "x", "2", "3"]
    assert sl.ModuleList({1: a}).append(b).items() == [("1", a), ("2", b)]


def test_sequential_passes_keywords_and_collects():
    collected = {}
    assert sl.Sequential(lambda x, n: x + n, lambda x, n: x * n)(1, n=3, collected_outputs=collected) == 12
    assert collected == {"0": 4, "1": 12}
    assert sl.sequential(9, math.sqrt, math.exp) == math.exp(3)
    assert names(sl.Functional(abs, attribs={"w": sl.Parameter([])}).named_parameters()) == ["w"]


def test_state_has_attributes():
    state = sl.State(a=1)
    state.b = 2
    assert (state.a, state) == (1, {"a": 1, "b": 2})
    assert copy.deepcopy(sl.LstmState(h=1, c=2)).c == 2
    with pytest.raises(AttributeError, match=r"no 'c', only \['a', 'b'\]"):
        _ = state.c


def test_hooks_see_calls_and_may_replace_results():
    hooked, other, calls = sl.Functional(pow), sl.Functional(pow), []
    watching = hooked.register_forward_hook(lambda *call: calls.append(call))
    with hooked.register_forward_hook(lambda module, args, kwargs, result: -result, prepend=True):
        assert (hooked(2, exp=3), other(2, 3)) == (-8, 8)
    assert hooked(3, 2) == 9
    watching.remove()
    watching.remove()
    hooked(1, 1)
    assert calls == [(hooked, (2,), {"exp": 3}, -8), (hooked, (3, 2), {}, 9)]
    assert type(hooked) is sl.Functional and vars(hooked) == vars(other)


def test_a_parametrization_keeps_the_key_and_survives_copies(backend):
    batch, layer = Batch(), sl.Linear(FEATURE, HIDDEN)
    w, original = randomize(layer), layer.weight
    assert sl.register_parametrization(layer, "weight", sl.exp) is layer
    assert sl.is_parametrized(layer) and not sl.is_parametrized(layer, "bias")
    assert dict(layer.named_parameters())["weight"] is original
    batch.assert_rows(layer(batch.x), [x @ np.exp(w["weight"]) + w["bias"] for x in batch.rows])
    assert_close(pickle.loads(pickle.dumps(layer)).weight, np.exp(w["weight"]))
    twin = copy.deepcopy(layer)
    assert sl.remove_parametrization(layer, "weight").weight is original and type(layer) is sl.Linear
    assert_close(twin.weight, np.exp(values(dict(twin.named_parameters())["weight"])))


def test_a_parametrization_may_replace_the_parameter(backend):
    norm, log_scale = sl.RMSNorm(FEATURE), sl.Parameter([FEATURE], initial=1.0)
    positive = sl.Functional(lambda: sl.exp(log_scale), attribs={"log": log_scale})
    sl.register_parametrization(norm, "scale", positive, keep_existing_param=False)
    assert names(norm.named_parameters()) == ["scale.log"]
    sl.remove_parametrization(norm, "scale")
    assert names(norm.named_parameters()) == ["scale"]
    assert_close(norm.scale, np.full(6, math.e))


def test_misused_parametrizations():
    layer = sl.weight_noise(sl.Linear(FEATURE, HIDDEN), "weight", std=1)
    for message, call in {
        "Did you mean 'bias'": lambda: sl.weight_dropout(layer, "bais", drop_prob=0.1),
        "already": lambda: sl.weight_dropout(layer, "weight", drop_prob=0.1),
        "would not be saved": lambda: sl.register_parametrization(layer, "bias", sl.RMSNorm(HIDDEN)),
        "has no parametrization": lambda: sl.remove_parametrization(layer, "bias"),
    }.items():
        with pytest.raises(ArgumentError, match=message):
            call()


def test_weight_dropout_and_noise_act_in_training(backend):
    wide = sl.Dim(100, name="wide")
    dropped, noisy = sl.Linear(wide, wide), sl.Linear(wide, wide)
    dropped.weight.initial = noisy.weight.initial = 3.0
    sl.weight_dropout(dropped, "weight", drop_prob=0.25)
    sl.weight_noise(noisy, "weight", std=0.5)
    assert isinstance(dropped.weight, sl.Parameter) and isinstance(noisy.weight, sl.Parameter)
    with training():
        kept, shaken, result = values(dropped.weight), values(noisy.weight), values(dropped(sl.ones([wide])))
    assert set(kept.round(3).ravel()) == {0, 4} and (kept == 0).mean() == pytest.approx(0.25, abs=0.02)
    assert (shaken.mean(), shaken.std()) == pytest.approx((3, 0.5), abs=0.02)
    assert result.std() == pytest.approx(4 * (100 * 0.25 * 0.75) ** 0.5, rel=0.3)


def test_gradients_reach_a_parametrized_parameter(training_backend):
    norm = sl.register_parametrization(sl.RMSNorm(FEATURE), "scale", sl.square)

    def total(scale):
        norm.scale = scale
        return sl.reduce_sum(norm(sl.ones([FEATURE])), axis=FEATURE)

    assert_close(gradients(total, sl.range_over_dim(FEATURE, dtype="float32"))[0], 2 * np.arange(6))


@pytest.mark.parametrize(
    ("part", "name"),
    [
        (sl.gelu, "rf.gelu"),
        (FeedForward, "seqloom.models.FeedForward"),
        (sl.init.He, "seqloom.init.He"),
        (sl.audio.specaugment, "seqloom.audio.specaugment"),
        (sl.search.CtcScorer, "seqloom.search.CtcScorer"),
        (functools.partial, "functools.partial"),
    ],
)
def test_a_dict_stores_the_public_name(part, name):
    assert sl.build_dict(part) == {"class": name}


def test_building_from_dicts():
    assert sl.build_dict(sl.LayerNorm, eps=0.5) == {"class": "rf.LayerNorm", "eps": 0.5}
    block = sl.build_from_dict(sl.build_dict(FeedForward, ff_dim=3), FEATURE, ff_dim=4, dropout=0.3)
    assert (type(block), block.linear_ff.out_dim.dimension, block.dropout) == (FeedForward, 3, 0.3)
    assert sl.build_from_dict(sl.build_dict(sl.relu)) is sl.relu
    bound = sl.build_from_dict(sl.build_dict(sl.softmax), axis=FEATURE)
    assert isinstance(bound, functools.partial) and (bound.func, bound.keywords) == (sl.softmax, {"axis": FEATURE})
    with pytest.raises(ArgumentError, match=r"cannot find the class 'rf\.Linaer'"):
        sl.build_from_dict({"class": "rf.Linaer"})
