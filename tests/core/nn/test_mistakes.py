"""What a user is told who misuses a module, and that correct code is told nothing."""

import functools

import numpy as np
import pytest

import seqloom as sl
from seqloom import models
from seqloom.errors import ArgumentError, DimError, DTypeError
from tests.core.nn.support import FEATURE, HIDDEN, LABELS, Batch

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

HEADS = {"key_dim_total": 4, "value_dim_total": 4, "num_heads": 2}
SMALL = {"num_layers": 1, "num_heads": 2}


class TorchLike(sl.Module):
    def forward(self, x):
        return x


def conformer(input_layer=None):
    input_layer = input_layer or models.ConformerConvSubsample(HIDDEN, out_dims=[2], filter_sizes=[3])
    return models.ConformerEncoder(HIDDEN, HIDDEN, input_layer=input_layer, **SMALL)


def decode(b, **options):
    decoder = models.TransformerDecoder(FEATURE, LABELS, HIDDEN, **SMALL)
    return decoder(b.labels, **{"spatial_dim": b.time, "state": None} | options)


SIZES_FOR_DIMS = [
    ("Linear", "out_dim", lambda: sl.Linear(FEATURE, 7)),
    ("Embedding", "in_dim", lambda: sl.Embedding(7, FEATURE)),
    ("ZoneoutLSTM", "out_dim", lambda: sl.ZoneoutLSTM(FEATURE, 7)),
    ("Conv1d", "in_dim", lambda: sl.Conv1d(7, FEATURE, 3, padding="same")),
    ("BatchNorm", "in_dim", lambda: sl.BatchNorm(7)),
    ("GroupNorm", "in_dim", lambda: sl.GroupNorm(7, num_groups=1)),
    ("SelfAttention", "proj_dim", lambda: sl.SelfAttention(FEATURE, 7, **HEADS)),
    ("CrossAttention", "query_in_dim", lambda: sl.CrossAttention(FEATURE, 7, None, **HEADS)),
    ("LearnedRelativePositionalEncoding", "feat_dim", lambda: sl.LearnedRelativePositionalEncoding(7)),
    ("FeedForward", "out_dim", lambda: models.FeedForward(7)),
    ("TransformerEncoder", "vocab_dim", lambda: models.TransformerEncoder(7, 8, **SMALL)),
    ("ConformerEncoder", "in_dim", lambda: models.ConformerEncoder(7, 8, input_layer=None, **SMALL)),
]


@pytest.mark.parametrize(("name", "argument", "build"), SIZES_FOR_DIMS)
def test_a_size_in_place_of_a_dim(name, argument, build):
    with pytest.raises(DimError, match=rf"^{name} needs a Dim as {argument}, but got 7\. .* sl\.Dim\(7, name="):
        build()


@pytest.mark.parametrize(
    ("build", "keyword"),
    [
        (lambda: sl.Linear(FEATURE, HIDDEN), None),
        (lambda: sl.Embedding(LABELS, HIDDEN), None),
        (lambda: sl.LayerNorm(FEATURE), None),
        (lambda: sl.BatchNorm(FEATURE), None),
        (lambda: sl.PiecewiseLinear({0: 1}), None),
        (lambda: sl.Normalize(param_dims=FEATURE), "axis"),
        (lambda: sl.Conv1d(FEATURE, HIDDEN, 3, padding="same"), "in_spatial_dim"),
        (lambda: sl.RelPosSelfAttention(FEATURE, None, **HEADS), "axis"),
        (lambda: sl.RotaryPosSelfAttention(FEATURE, None, **HEADS), "axis"),
        (lambda: functools.partial(sl.LSTM(FEATURE, HIDDEN), state=None), "spatial_dim"),
        (conformer, "in_spatial_dim"),
    ],
)
def test_a_tuple_or_an_array_in_place_of_a_tensor(build, keyword):
    batch = Batch()
    call = functools.partial(build(), **{keyword: batch.time} if keyword else {})
    with pytest.raises(DTypeError, match=r"got a tuple\. .* unpack"):
        call((batch.x, batch.time))
    with pytest.raises(DTypeError, match=r"got a ndarray\. .*convert_to_tensor"):
        call(batch.padded)


MISUSES = [
    (lambda b: sl.Module()(b.x), DTypeError, "defines no __call__. Define that method"),
    (lambda b: TorchLike()(b.x), DTypeError, "a TorchLike was called.* rename that method to __call__"),
    (lambda b: sl.Parameter(np.zeros(3)), ArgumentError, "Pass an array as initial="),
    (lambda b: sl.Parameter([], initial=sl.init.Glorot), ArgumentError, "with the parentheses"),
    (lambda b: sl.Parameter([], initial="zeros"), ArgumentError, "but got 'zeros'"),
    (lambda b: sl.init.Normal(-1), ArgumentError, "Normal needs a number from 0 up for stddev"),
    (lambda b: sl.init.He(scale=-1), ArgumentError, "He needs a number from 0 up for scale"),
    (lambda b: sl.ModuleList({"a.b": sl.relu}), ArgumentError, "cannot have the key 'a.b'"),
    (lambda b: sl.Sequential({"keys": sl.relu}), ArgumentError, "a Sequential cannot have the key 'keys'"),
    (lambda b: sl.Conv1d(FEATURE, HIDDEN, 3, padding="same", groups=3), DimError, r"'hidden'\(8\) into 3 groups"),
    (lambda b: sl.Conv1d(FEATURE, HIDDEN, 0, padding="same"), ArgumentError, "from 1 up for filter_size"),
    (lambda b: sl.GroupNorm(FEATURE, num_groups=0), DimError, "into 0 groups"),
    (lambda b: sl.BatchNorm(HIDDEN)(b.x), DimError, "BatchNorm needs the dim 'hidden'"),
    (lambda b: sl.Normalize(param_dims=HIDDEN)(b.x, axis=b.time), DimError, "Normalize needs the dim 'hidden'"),
    (lambda b: sl.RunningMean(HIDDEN, alpha=0.1)(b.x), DimError, "RunningMean needs the dim 'hidden'"),
    (lambda b: sl.CausalSelfAttention(FEATURE, None, **HEADS)(b.x, Batch().time), DimError, "is a different Dim"),
    (lambda b: sl.CrossAttention(FEATURE, FEATURE, None, **HEADS)(b.x, b.x), DTypeError, "its transform_encoder"),
    (lambda b: sl.LSTM(FEATURE, HIDDEN)(b.x, state=(b.x, b.x), spatial_dim=b.time), DTypeError, "an sl.LstmState"),
    (lambda b: sl.audio.specaugment(b.x, spatial_dim=FEATURE), DimError, "other than the feature dim"),
    (lambda b: sl.build_dict(functools.partial(sl.RMSNorm)), ArgumentError, "a class or a function, and its options"),
    (lambda b: sl.build_from_dict(sl.RMSNorm), ArgumentError, 'a dict with the key "class"'),
    (lambda b: models.FeedForward(FEATURE, activation="relu"), ArgumentError, "a function such as sl.gelu"),
    (lambda b: models.TransformerEncoder(LABELS, 8, norm="rms", **SMALL), ArgumentError, "a part of a model must be"),
    (lambda b: models.TransformerEncoder(LABELS, 8, num_layers=-1), ArgumentError, "num_layers from 0 up"),
    (lambda b: models.TransformerDecoder(None, HIDDEN, HIDDEN, **SMALL), DimError, "two different dims"),
    (lambda b: decode(b, encoder=b.x), DTypeError, "TransformerDecoder needs as encoder what"),
    (lambda b: decode(b, spatial_dim=FEATURE), DimError, "TransformerDecoder needs the dim 'feature'"),
    (lambda b: conformer()(b.x, in_spatial_dim=b.time), DimError, "ConformerEncoder needs the dim 'hidden'"),
    (lambda b: conformer(sl.relu), ArgumentError, "a module with an out_dim"),
]


@pytest.mark.parametrize(("call", "error", "message"), MISUSES, ids=[message for _, _, message in MISUSES])
def test_misuse(call, error, message):
    with pytest.raises(error, match=message):
        call(Batch())


def test_a_forward_that_a_layer_of_ours_would_pass_over():
    with pytest.warns(UserWarning, match="Calling a Mine runs the __call__ of its base class") as caught:
        type("Mine", (sl.Linear,), {"forward": TorchLike.forward})
    assert caught[0].filename == __file__
    delegating = type("Base", (sl.Linear,), {"__call__": lambda self, x: self.forward(x)})
    assert type("Mine", (delegating,), {"forward": TorchLike.forward})(FEATURE, HIDDEN)(3) == 3


def test_a_parameter_that_is_made_in_a_step():
    class Lazy(sl.Module):
        def __call__(self, **options):
            return sl.Parameter([], **options)

    def train_step():
        return sl.LayerNorm(FEATURE)

    for call in (Lazy(), train_step):
        with pytest.warns(UserWarning, match=r"made inside .*\.(Lazy.__call__|train_step), where") as caught:
            call()
        assert caught[0].filename == __file__
    assert not Lazy()(auxiliary=True).is_trained and not Lazy()(trainable=False).is_trained


@pytest.mark.parametrize("hold", [lambda x: [x], lambda x: {"a": (1, x.weight)}, lambda x: [[sl.Sequential(x)]]])
def test_parameters_in_a_plain_container(hold):
    model, layer = sl.Module(), sl.Linear(FEATURE, HIDDEN)
    model.block = sl.Module()
    model.block.layers = hold(layer)
    assert list(model.parameters()) == []  # A training step may ask this, so it does not look.
    with pytest.warns(UserWarning, match=r"Module\.block\.layers is a plain (list|dict), so the parameters"):
        list(model.named_parameters(unique=False))
    model.layer = layer
    assert list(dict(model.named_parameters(unique=False))) == ["layer.weight", "layer.bias"]


def test_plain_containers_that_are_meant():
    model = sl.Module()
    model._teacher, model.lexicon, model.cycle = [sl.Linear(FEATURE, HIDDEN)], dict.fromkeys(range(99)), []
    model.cycle.append(model.cycle)
    assert list(model.named_parameters(unique=False)) == []
