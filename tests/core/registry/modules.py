"""The modules, the models, the position encodings, loops and nested state."""

import numpy as np

import seqloom as sl
from seqloom import models
from tests.core.registry import case, exempt
from tests.core.registry.inputs import CLASSES, FEATURE

HIDDEN, EXTRA = sl.Dim(4, name="hidden"), sl.Dim(3, name="extra")
HEADS = {"key_dim_total": HIDDEN, "value_dim_total": HIDDEN, "num_heads": sl.Dim(2, name="heads")}


def module(title, cls, *args, call, options=None, **kwargs):
    """Register a module, with random values in all parameters that are trained."""

    def build():
        built, rng = cls(*args, **kwargs), np.random.default_rng(5)
        for parameter in built.parameters():
            if not parameter.auxiliary:
                parameter.assign(rng.normal(scale=0.5, size=[dim.width for dim in parameter.dims]))
        return built

    case(title, call, build=build, **options or {})


def renamed(result, *names):
    """The tensor of a (tensor, dims) result, after naming those dims."""
    for dim, name in zip(result[1] if isinstance(result[1], list) else result[1:], names, strict=True):
        dim.name = name if dim.name not in ("time", "other", "feature") else dim.name
    return result[0]


def in_training(call):
    def run(d, built):
        with sl.get_run_ctx().train_flag_ctx(True):
            return call(d, built)

    return run


def of_x(d, built):
    return built(d.x)


def along_axis(d, built):
    return built(d.x, axis=d.time)


def along_spatial_dim(d, built):
    return built(d.x, spatial_dim=d.time)


def subsampled(d, built):
    return renamed(built(d.x, in_spatial_dim=d.time), "frames")


# Layers

module("Linear", sl.Linear, FEATURE, CLASSES, call=of_x)
module("Embedding", sl.Embedding, CLASSES, FEATURE, call=lambda d, embedding: embedding(d.labels))
module("LayerNorm", sl.LayerNorm, FEATURE, call=of_x)
module("RMSNorm", sl.RMSNorm, FEATURE, call=of_x)
module("GroupNorm", sl.GroupNorm, FEATURE, num_groups=1, call=of_x)
module("GroupNormSpatial", sl.GroupNormSpatial, FEATURE, num_groups=2, eps=0.1, call=along_spatial_dim)
module("Normalize", sl.Normalize, param_dims=FEATURE, epsilon=0.1, call=along_axis)
module("BatchNorm: evaluation", sl.BatchNorm, FEATURE, call=of_x)
module("BatchNorm: training", sl.BatchNorm, FEATURE, call=in_training(of_x), options={"whole_batch": True})
module(
    "RunningMean",
    sl.RunningMean,
    FEATURE,
    alpha=1.0,
    call=in_training(lambda d, mean: mean(d.x) + 0),
    options={"whole_batch": True, "gradients": False},
)
module("PiecewiseLinear", sl.PiecewiseLinear, {-1: 2, 0: 1, 1.5: 3}, call=of_x)
module("Conv1d", sl.Conv1d, FEATURE, CLASSES, 4, padding="same", strides=2, call=subsampled)


def image(d, conv):
    dims = [d.time, FEATURE, d.other][: conv.nd]
    x = sl.expand_dim(d.x if conv.nd == 2 else d.x * d.memory, EXTRA)
    return renamed(conv(x, in_spatial_dims=dims), *["rows", "columns", "layers"][: conv.nd])


module("Conv2d", sl.Conv2d, EXTRA, CLASSES, 3, padding="same", strides=(2, 1), call=image)
module("Conv3d", sl.Conv3d, EXTRA, CLASSES, 2, padding="same", call=image)
module("TransposedConv1d", sl.TransposedConv1d, FEATURE, CLASSES, 3, padding="same", strides=2, call=subsampled)
module("TransposedConv2d", sl.TransposedConv2d, EXTRA, CLASSES, (2, 1), padding="valid", call=image)
module("TransposedConv3d", sl.TransposedConv3d, EXTRA, CLASSES, 2, padding="same", strides=1, call=image)
module(
    "Sequential Functional sequential",
    lambda: sl.Sequential(sl.Linear(FEATURE, HIDDEN), sl.Functional(sl.tanh)),
    call=lambda d, layers: sl.sequential(d.x, layers, sl.square),
)


def recurrent(d, lstm):
    first = sl.LstmState(h=sl.tanh(sl.replace_dim(d.vector, in_dim=FEATURE, out_dim=HIDDEN)[0]), c=sl.ones([HIDDEN]))
    return lstm(d.x, state=first, spatial_dim=d.time)


module("LSTM", sl.LSTM, FEATURE, HIDDEN, call=recurrent)
module("ZoneoutLSTM", sl.ZoneoutLSTM, FEATURE, HIDDEN, zoneout_factor_cell=0.2, call=recurrent)

# Attention


def continued(d, attention):
    """A sequence, a second one behind it, and then a single step."""
    first, state = attention(d.x, axis=d.time)
    second, state = attention(d.memory, axis=d.other, state=state)
    return first, second, attention(d.vector, axis=sl.single_step_dim, state=state)[0]


for name in ("SelfAttention", "RotaryPosSelfAttention", "RelPosSelfAttention"):
    module(name, getattr(sl, name), FEATURE, FEATURE, **HEADS, call=along_axis)
for name in ("CausalSelfAttention", "RotaryPosCausalSelfAttention", "RelPosCausalSelfAttention"):
    module(name, getattr(sl, name), FEATURE, FEATURE, **HEADS, call=continued)
module("GroupedQueryAttention", sl.GroupedQueryAttention, FEATURE, FEATURE, **HEADS, num_kv_heads=1, call=continued)
module(
    "LearnedRelativePositionalEncoding",
    sl.RelPosCausalSelfAttention,
    FEATURE,
    None,
    **HEADS,
    learnable_pos_emb=True,
    learnable_pos_emb_clipping=2,
    call=continued,
)
module(
    "CrossAttention",
    sl.CrossAttention,
    FEATURE,
    FEATURE,
    FEATURE,
    **HEADS,
    call=lambda d, attention: attention(d.x, attention.transform_encoder(d.memory, axis=d.other)),
)
case("dot_attention: cross", lambda d: sl.dot_attention(d.x, d.memory, d.memory, key_dim=FEATURE, axis=d.other))
case("dot_attention: self", lambda d: sl.dot_attention(d.x, d.y, d.logits, key_dim=FEATURE, axis=d.time))
case("sinusoidal_encoding", lambda d: sl.sinusoidal_encoding(d.signal, feat_dim=FEATURE))
case(
    "sinusoidal_positional_encoding",
    lambda d: d.x + sl.sinusoidal_positional_encoding(spatial_dim=d.time, feat_dim=FEATURE, offset=d.amount),
)
exempt("It covers the padded width by definition. The attention modules check its use.", "relative_positional_encoding")

# Models

SMALL = {"num_layers": 1, "num_heads": 2}
CONFORMER = {**SMALL, "ff_dim": 6, "conv_kernel_size": 4}


def subsampler():
    return models.ConformerConvSubsample(FEATURE, out_dims=[2], filter_sizes=[3], pool_sizes=[(2, 2)])


def decode(d, decoder):
    encoder, state = decoder.transform_encoder(d.x, axis=d.time), decoder.default_initial_state(batch_dims=[d.batch])
    logits, state = decoder(d.targets, spatial_dim=d.other, state=state, encoder=encoder)
    label = sl.set_sparse_dim(d.amount, CLASSES)
    return logits, decoder(label, spatial_dim=sl.single_step_dim, state=state, encoder=encoder)[0]


def in_models(names):
    return " ".join(f"models.{name}" for name in names.split())


module(
    in_models("ConformerEncoder ConformerEncoderLayer ConformerConvSubsample ConformerConvBlock"),
    lambda: models.ConformerEncoder(FEATURE, HIDDEN, input_layer=subsampler(), **CONFORMER),
    call=subsampled,
)
module(
    in_models("ConformerFrontend ConformerConvSubsample"),
    lambda: models.ConformerFrontend(FEATURE, HIDDEN, input_layer=subsampler()),
    call=subsampled,
)
module(
    in_models("ConformerEncoderV2 ConformerEncoderLayer") + ": training",
    models.ConformerEncoderV2,
    FEATURE,
    **CONFORMER,
    dropout=0,
    att_dropout=0,
    call=in_training(along_spatial_dim),
    options={"whole_batch": True},
)
module(
    in_models("EBranchformerLayer FeedForwardConvGated"),
    models.EBranchformerLayer,
    FEATURE,
    num_heads=2,
    cgmlp_conv_kernel=3,
    call=along_spatial_dim,
)
module(
    in_models("TransformerEncoder TransformerEncoderLayer"),
    models.TransformerEncoder,
    CLASSES,
    HIDDEN,
    **SMALL,
    call=lambda d, encoder: encoder(d.labels, spatial_dim=d.time),
)
module(
    in_models("TransformerDecoder TransformerDecoderLayer FeedForward"),
    models.TransformerDecoder,
    FEATURE,
    CLASSES,
    HIDDEN,
    **SMALL,
    call=decode,
)
module("models.FeedForwardGated", models.FeedForwardGated, FEATURE, ff_dim=6, call=of_x)
module("models.ConformerPositionwiseFeedForward", models.ConformerPositionwiseFeedForward, FEATURE, call=of_x)

# Loops and nested state


def scan_along(d):
    def body(x, total):
        return sl.tanh(total) * x, 0.5 * total + x

    return sl.scan(spatial_dim=d.time, initial=d.vector, xs=d.x, ys=d.vector.copy_template(), body=body)[:2]


def scan_until(d):
    return sl.scan(
        cond_dims=[d.batch],
        initial=(d.amount, d.vector),
        ys=d.vector.copy_template(),
        cond=lambda _, state: state[0] < 3,
        body=lambda _, state: (state[1], (state[0] + 1, sl.sin(state[1]))),
    )[:2]


def grown_twice(d):
    def body(state):
        return state[0] + 1, *sl.cum_concat_step(d.vector, prev_accum=sl.tanh(state[1]), axis=state[2])

    first = (sl.zeros([], dtype="int32"), d.x, d.time)
    return renamed(sl.while_loop(lambda state: state[0] < 2, body, first)[1:], "longer")


def either_sequence(d):
    return renamed(sl.nested.where_nested((d.x, d.time), (d.memory, d.other), condition=d.amount > 0), "either")


def updated_where_chosen(d):
    options = {"mask": d.amount > 0, "dims": [d.batch]}
    (x, time), chosen, dim_map = sl.nested.masked_select_nested((d.x, d.time), **options)
    options |= {"in_dim": chosen, "masked_select_dim_map": dim_map}
    same = sl.nested.masked_scatter_nested((sl.tanh(x), time), (d.y, d.time), **options)
    return same, renamed(sl.nested.masked_scatter_nested((x, time), (d.memory, d.other), **options), "either")


def gathered_from_two(d):
    beam, pick = sl.Dim(2, name="beam"), sl.Dim(3, name="pick")
    on_beam = sl.range_over_dim(beam) == 0
    state = sl.nested.where_nested((d.x, d.time), (d.memory, d.other), condition=on_beam)
    indices = sl.set_sparse_dim(sl.combine_bc(d.amount, "+", sl.range_over_dim(pick)) % 2, beam)
    return renamed(sl.nested.gather_nested(state, indices=indices), "gathered")


def recomputed(d):
    with sl.gradient_checkpoint_scope():
        return sl.softmax(sl.tanh(d.x) * d.y, axis=d.time)


case("scan: along a dim", scan_along)
case("scan: until a condition", scan_until)
case("while_loop", grown_twice)
case("cond", lambda d: sl.cond(sl.ones([]) > 0, lambda: sl.softmax(d.x, axis=d.time), lambda: d.y))
case("TensorArray", lambda d: sl.TensorArray.unstack(d.x, axis=d.time).stack(axis=d.time))
case("gradient_checkpoint_scope", recomputed)
case("nested.where_nested", either_sequence)
case("nested.mask_nested", lambda d: sl.nested.mask_nested([d.x, d.vector], mask=d.amount > 0, mask_value=0.0))
case("nested.masked_select_nested nested.masked_scatter_nested", updated_where_chosen)
case("nested.gather_nested", gathered_from_two)

exempt(
    "It holds or describes other things, and computes nothing.",
    "Module ModuleList Parameter ParameterList State LstmState CausalSelfAttentionState SelfAttentionBase "
    "GetModelFunc StepFunc RawTensorTypes RemovableHandle models.CollectOutputsDict",
)
exempt(
    "It builds modules or works on their parameters, which have no padding.",
    "init build_dict build_from_dict set_parameter_copy_behavior_ctx dim_match_priority_when_needed "
    "register_parametrization remove_parametrization is_parametrized weight_dropout weight_noise "
    "models.load_llama",
)
exempt("RETURNN's paths to what is in models.", "encoder decoder conversions")
exempt("It takes no sequences.", "amp control_flow_ctx PiecewiseLinearStepwiseScheduler")
