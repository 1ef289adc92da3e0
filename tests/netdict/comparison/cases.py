"""Small networks that ``record.py`` runs on RETURNN, and the tests on seqloom. This file imports neither."""

import functools
from dataclasses import dataclass

import numpy as np

VERSIONS = (0, 21)

EXTERN_DATA = {
    "data": {"dim": 4},
    "image": {"shape": (None, 5, 2)},
    "audio": {"shape": (None, 1)},
    "vector": {"shape": (4,)},
    "labels": {"dim": 5, "sparse": True},
    "index": {"shape": (), "dim": 3, "sparse": True},
    "classes": {"dim": 3, "sparse": True},
    "soft": {"dim": 3},
    "text": {"dim": 3, "sparse": True},
}
TAGS = ["first", "second", "third"]
LENGTHS = dict.fromkeys(("data", "image", "labels", "classes", "soft"), (7, 4, 5))
LENGTHS |= {"audio": (30, 21, 16), "text": (3, 1, 2)}


@dataclass(frozen=True)
class Named:
    """Stands for a ``Dim``."""

    name: str
    size: int | None = None


def with_dims(value, make):
    """A copy of a network with ``make(size, name)`` in place of each ``Named``."""
    make = functools.cache(make)

    def convert(value):
        if isinstance(value, dict):
            return {key: convert(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(convert, value))
        return make(value.size, value.name) if isinstance(value, Named) else value

    return convert(value)


def layer(kind, source="data", /, **options):
    return {"class": kind, "from": source, **options}


def one(kind, source="data", /, **options):
    return {"output": layer(kind, source, **options)}


def shifted(kind, source="data", **options):
    """The layer behind another, whose padding is not zero."""
    return {"x": layer("eval", source, eval="source(0) * 0.5 + 1.0"), **one(kind, "x", **options)}


def spread(kind, source="data", **options):
    """As ``shifted``, and before a layer that brings the result's padding into real frames."""
    network = shifted(kind, source, **options)
    return {"x": network["x"], "y": network["output"], **one("window", "y", window_size=3)}


def linear(size, source="data", **options):
    return layer("linear", source, n_out=size, **options)


def lstm(**options):
    return shifted("rec", n_out=2, **options)


def attention(**options):
    return spread("self_attention", num_heads=2, total_key_dim=4, n_out=6, **options)


def sub(inner, source="data", **options):
    return {"class": "subnetwork", "from": source, "subnetwork": inner, **options}


def with_loss(loss, kind="softmax", source="data", **options):
    return one(kind, source, loss=loss, **options)


IMAGE, AUDIO, VECTOR, LABELS = "data:image", "data:audio", "data:vector", "data:labels"
PAIR = {"a": linear(3), "b": linear(3)}
LSTM = {"lstm": layer("rec", unit="BasicLSTM", n_out=3)}
SPECTRUM = {
    "stft": layer("stft", AUDIO, frame_size=8, frame_shift=3),
    "abs": layer("activation", "stft", activation="abs"),
}
ACTIVATIONS = (
    "identity relu tanh sigmoid swish gelu abs softmax log_softmax elu selu softplus softsign relu6 leaky_relu exp "
    "square sin cos log_sigmoid negative sign floor round lin_exp gelu2"
)

CASES = {
    # Linear layers and the common options
    "linear": one("linear", n_out=3),
    "linear_options": one("linear", n_out=4, activation="tanh", with_bias=False, use_transposed_weights=True),
    "linear_labels": spread("linear", n_out=3) | {"x": linear(2, LABELS)},
    "linear_labels_transposed": one("linear", LABELS, n_out=3, use_transposed_weights=True),
    "linear_image": one("linear", IMAGE, n_out=3),
    "linear_vector": one("linear", VECTOR, n_out=3),
    "linear_joined": PAIR | one("linear", ["b", "data", "a"], n_out=2),
    "linear_joined_vector": one("linear", [VECTOR, "data"], n_out=2),
    "linear_out_type": one("linear", out_type={"dim": 3}),
    "linear_target": one("linear", target="classes"),
    "linear_frozen": {"a": linear(3, trainable=False, L2=0.1), **with_loss("ce", source="a", L2=0.01)},
    "linear_names": {"a b-c:d.e": linear(3), **one("linear", "a b-c:d.e", n_out=2)},
    "linear_name_scope": {"a": linear(4, name_scope="shared"), **one("linear", "a", n_out=4, name_scope="shared")},
    "softmax": one("softmax", n_out=3),
    "registered": {
        "a": linear(3, register_as_extern_data="extra"),
        "unused": linear(2),
        "kept": linear(2, is_output_layer=True),
        "search": linear(2, is_output_layer=True, only_on_search=True),
        **one("linear", "data:extra", n_out=2),
    },
    "copy": PAIR | one("copy", ["a", "b"]),
    "copy_labels": one("copy", LABELS),
    "copy_other_time": one("copy", ["data", "data:soft"]),
    "copy_extra_deps": PAIR | one("copy", "a", extra_deps=["b"]),
    "dropout": one("dropout", dropout=0.5),
    **{f"activation_{name}": one("activation", activation=name) for name in ACTIVATIONS.split()},
    **{f"activation_{name}": shifted("activation", "data:soft", activation=name) for name in ("log", "sqrt", "rsqrt")},
    "activation_safe_log": one("activation", activation="safe_log"),
    "activation_opts": one("activation", activation="leaky_relu", opts={"alpha": 0.1}),
    "activation_product": one("activation", activation="tanh * sigmoid"),
    "activation_sum": one("activation", activation="relu + tanh"),
    "gating": one("gating", activation="identity"),
    "gating_options": one("gating", IMAGE, activation="tanh", gate_activation="relu"),
    "cast": one("cast", LABELS, dtype="float32"),
    "cast_int": shifted("cast", dtype="int32"),
    "cast_labels": one("cast", LABELS, dtype="int64"),
    # Combining
    **{
        f"combine_{kind}": PAIR | one("combine", ["a", "b", "a"], kind=kind)
        for kind in ("add", "sub", "mul", "average")
    },
    **{
        f"combine_{kind}": {"a": linear(3), "b": linear(3, activation="exp"), **one("combine", ["a", "b"], kind=kind)}
        for kind in ("truediv", "maximum", "minimum", "squared_difference", "floordiv", "mod")
    },
    "combine_options": PAIR | one("combine", ["a", "b"], kind="add", activation="tanh", with_bias=True),
    "combine_vector": one("combine", [VECTOR, "data"], kind="mul"),
    "combine_size_one": {"a": linear(1), **one("combine", ["data", "a"], kind="mul")},
    "combine_static_axes": {
        "a": layer("split_dims", axis="F", dims=(2, 2)),
        "l": linear(4),
        "b": layer("split_dims", "l", axis="F", dims=(2, 2)),
        **one("combine", ["a", "b"], kind="sub"),
    },
    "combine_outer": one("combine", ["data", "data:soft"], kind="add", allow_broadcast_all_sources=True),
    "combine_time_major": LSTM | PAIR | one("combine", ["a", "lstm"], kind="add"),
    "combine_other_time": PAIR | one("combine", ["a", "data:soft"], kind="add"),
    "combine_image": {"a": linear(2), **one("combine", ["a", IMAGE], kind="add")},
    "eval": PAIR | one("eval", ["a", "b"], eval="source(0) * k - source(1) ** 2 / 3", eval_locals={"k": 2.0}),
    "eval_functions": PAIR
    | one("eval", ["a", "b"], eval="tf.maximum(tf.nn.relu(source(0)), tf.math.log(tf.abs(source(1)) + 1e-3))"),
    "eval_where": one(
        "eval", eval="tf.where(source(0) > 0, tf.clip_by_value(source(0), 0.2, 0.5), -tf.exp(source(0)))"
    ),
    "eval_softmax": one("eval", IMAGE, eval="tf.nn.softmax(source(0), axis=2) + tf.nn.log_softmax(source(0))"),
    "eval_reduce": one("eval", eval="source(0) - tf.reduce_mean(source(0), axis=-1, keepdims=True)"),
    "eval_reduce_time": shifted("eval", eval="source(0) - tf.reduce_sum(source(0), axis=1, keepdims=True)"),
    "eval_l2_normalize": one("eval", eval="tf.math.l2_normalize(source(0, auto_convert=False), axis=-1)"),
    "eval_safe_log": one("eval", eval="safe_log(source(0), eps=1e-5) + tf.stop_gradient(source(0))"),
    "eval_cast": one("eval", eval="tf.cast(source(0) > 0, tf.float32) * source(0)"),
    "eval_out_type": one("eval", eval="source(0) > 0", out_type={"dtype": "bool"}),
    "eval_batch_major": LSTM
    | one(
        "eval",
        "lstm",
        eval="source(0) * 2",
        out_type={"shape": (None, 3), "dim": 3, "batch_dim_axis": 0, "time_dim_axis": 1},
    ),
    "eval_function": PAIR | one("eval", ["a", "b"], eval=lambda source, **_: source(0) * source(1)),
    "eval_activation": one("eval", eval="source(0) * 2", activation="softmax"),
    "eval_as_combine": PAIR | one("combine", ["a", "b"], kind="eval", eval="source(0) - source(1)"),
    # Constants and variables
    "constant": {"c": {"class": "constant", "value": 2.5}, **one("combine", ["data", "c"], kind="mul")},
    "constant_int": {"output": {"class": "constant", "value": 3, "with_batch_dim": True}},
    "constant_array": {
        "c": {"class": "constant", "value": np.arange(4, dtype="float32")},
        **one("combine", ["data", "c"], kind="add"),
    },
    "constant_shape": {"output": {"class": "constant", "value": 1, "shape": (2, 3), "dtype": "float32"}},
    "variable": {"v": {"class": "variable", "shape": (4,)}, **one("combine", ["data", "v"], kind="add")},
    "variable_axes": {"output": {"class": "variable", "shape": (2, 3), "add_batch_axis": True, "trainable": False}},
    "variable_time": {
        "v": {"class": "variable", "shape": (4,), "add_batch_axis": True, "add_time_axis": True, "param_name": "p"},
        **one("combine", ["data", "v"], kind="add"),
    },
    # Subnetworks
    "subnetwork": PAIR | {"output": sub({"c": linear(3), **one("combine", ["c", "base:a"], kind="add")}, ["a", "b"])},
    "subnetwork_inner": {
        "s": sub({"c": linear(3), "d": linear(2), **one("linear", "c", n_out=2)}),
        **one("copy", "s/d"),
    },
    "subnetwork_nested": PAIR
    | {"output": sub({"output": sub({"c": linear(2, "base:base:b"), **one("copy", ["c", "data"])})}, "a")},
    "subnetwork_sources": PAIR
    | {"output": sub(one("combine", ["data:1", "data:0"], kind="sub"), ["a", "b"], concat_sources=False)},
    "subnetwork_keys": {"output": sub({"c": linear(2, LABELS), **one("copy", "c")})},
    "subnetwork_base_key": {"output": sub(one("linear", "base:data:labels", n_out=2), [])},
    "subnetwork_unused_source": PAIR | {"output": sub(one("copy", "base:b"), "a")},
    "subnetwork_losses": {
        "s": sub({"aux": layer("softmax", loss="ce"), **one("linear", n_out=2, L2=0.1)}, L2=0.02),
        "unused": sub({"aux": layer("softmax", loss="ce"), **one("linear", n_out=2)}),
        **with_loss("ce", source="s"),
    },
    "subnetwork_frozen": {"output": sub(one("linear", n_out=2), trainable=False)},
    "subnetwork_loss": {"output": sub(one("softmax", n_out=3), loss="ce")},
    # Norms
    "layer_norm": one("layer_norm"),
    "layer_norm_image": one("layer_norm", IMAGE, epsilon=0.1),
    "norm": shifted("norm", axes="F"),
    "norm_time": shifted("norm", axes="T", epsilon=0.01),
    "norm_both": shifted("norm", axes=["T", "F"], scale=False),
    "norm_letters": shifted("norm", axes="TF", bias=False),
    "norm_param_shape": shifted("norm", IMAGE, axis="F", param_shape=["dim:5", "F"]),
    "batch_norm": shifted("batch_norm", masked_time=True),
    "batch_norm_default": shifted("batch_norm"),
    "batch_norm_padding": shifted("batch_norm", masked_time=False),
    "batch_norm_image": shifted("batch_norm", IMAGE, masked_time=True),
    "batch_norm_vector": one("batch_norm", VECTOR, masked_time=False),
    "batch_norm_time_major": LSTM | one("batch_norm", "lstm", masked_time=True),
    "batch_norm_plain": shifted("batch_norm", masked_time=True, use_shift=False, use_std=False, epsilon=0.1),
    "batch_norm_sample": shifted("batch_norm", masked_time=True, use_sample=0.3),
    "batch_norm_forced": shifted("batch_norm", masked_time=True, use_sample=1.0, force_sample=True),
    **{
        f"batch_norm_v{version}_{masked:d}{only:d}{delay:d}": shifted(
            "batch_norm",
            param_version=version,
            momentum=0.2,
            masked_time=masked,
            update_sample_only_in_training=only,
            delay_sample_update=delay,
        )
        for version, masked, only, delay in [
            (0, False, True, True),
            (1, True, False, True),
            (1, True, True, False),
            (2, False, True, True),
            (2, False, True, False),
            (2, False, False, False),
        ]
    },
    "batch_norm_unmasked_sample": shifted("batch_norm", masked_time=False, use_sample=0.3),
    "batch_norm_unmasked_no_shift": shifted("batch_norm", masked_time=False, use_shift=False),
    "batch_norm_unmasked_no_scale": shifted("batch_norm", masked_time=False, use_std=False),
    "batch_norm_option": with_loss("ce", batch_norm={"masked_time": True}, L2=0.1),
    "batch_norm_true": {"a-1": linear(3, activation="relu", batch_norm=True), **one("copy", "a-1")},
    "batch_norm_inner": {"output": sub({"b": layer("batch_norm", masked_time=True), **one("copy", "b")})},
    "batch_norm_frozen": shifted("batch_norm", masked_time=True, trainable=False),
    # Convolution and pooling
    "conv": spread("conv", filter_size=(3,), padding="same", n_out=2),
    "conv_even": shifted("conv", filter_size=[4], padding="SAME", n_out=2, with_bias=True, activation="relu"),
    "conv_valid": spread("conv", filter_size=(3,), padding="valid", n_out=2),
    "conv_stride": spread("conv", filter_size=(3,), padding="same", strides=2, n_out=2),
    "conv_stride_3": shifted("conv", filter_size=(5,), padding="same", strides=(3,), n_out=2),
    "conv_stride_valid": shifted("conv", filter_size=(2,), padding="valid", strides=2, n_out=2),
    "conv_dilated": shifted("conv", filter_size=(2,), padding="same", dilation_rate=3, n_out=2),
    "conv_groups": shifted("conv", filter_size=(3,), padding="same", groups=2, n_out=4),
    "conv_depthwise": shifted("conv", filter_size=(3,), padding="same", groups=4, n_out=8),
    "conv_int_padding": shifted("conv", filter_size=(3,), padding=2, n_out=2),
    "conv_masked": spread("conv", filter_size=(3,), padding="same", n_out=2, use_time_mask=True),
    "conv_2d": shifted("conv", IMAGE, filter_size=(3, 2), padding="same", strides=(2, 2), n_out=2),
    "conv_2d_valid": shifted("conv", IMAGE, filter_size=(2, 3), padding="valid", n_out=2),
    "conv_spatial_dims": shifted("conv", IMAGE, filter_size=(3,), padding="same", n_out=2, in_spatial_dims=["dim:5"]),
    "conv_swapped_dims": one(
        "conv", IMAGE, filter_size=(3, 2), padding="same", n_out=2, in_spatial_dims=["dim:5", "T"]
    ),
    "conv_named_dims": shifted(
        "conv", IMAGE, filter_size=(3, 3), padding="same", strides=2, n_out=2, in_spatial_dims=["T", "dim:5"]
    ),
    "conv_added_feature": one("conv", filter_size=(2, 3), padding="valid", n_out=2, input_add_feature_dim=True),
    "conv_split_feature": one("conv", filter_size=(2, 2), padding="same", n_out=3, input_split_feature_dim=2),
    "conv_expanded": one("conv", filter_size=(2, 1), padding="same", n_out=3, input_expand_dims=1),
    "conv_time_major": LSTM | one("conv", "lstm", filter_size=(3,), padding="same", n_out=2),
    "conv_channel_first": {
        "c": layer("conv", IMAGE, filter_size=(3, 3), padding="same", n_out=3, auto_use_channel_first=True),
        **one("merge_dims", "c", axes="static", keep_order=False),
    },
    "conv_filter": {
        "w": {"class": "variable", "shape": (3, 4, 2)},
        "b": {"class": "variable", "shape": (2,)},
        **one("conv", filter_size=(3,), padding="same", n_out=2, filter="w", bias="b", with_bias=True),
    },
    **{f"pool_{mode}": spread("pool", mode=mode, pool_size=(2,)) for mode in ("max", "avg")},
    **{f"pool_{mode}_same": spread("pool", mode=mode, pool_size=(3,), padding="same") for mode in ("max", "avg")},
    **{
        f"pool_{mode}_2d": shifted("pool", IMAGE, mode=mode, pool_size=(3, 2), strides=(2, 1), padding="same")
        for mode in ("max", "avg")
    },
    "pool_max_masked": shifted("pool", mode="max", pool_size=(3,), padding="same", use_time_mask=True),
    "pool_named_dims": shifted(
        "pool", IMAGE, mode="avg", pool_size=(2, 2), padding="same", in_spatial_dims=["T", "dim:5"]
    ),
    "pool_features": spread("pool", IMAGE, mode="max", pool_size=(1, 2), padding="same", use_channel_first=False),
    "pool_dilated": shifted("pool", mode="max", pool_size=(2,), strides=1, dilation_rate=2),
    "pool_spatial_dims": shifted("pool", IMAGE, mode="avg", pool_size=(2,), in_spatial_dims=["dim:5"]),
    "pool_channel_first": {
        "p": layer("pool", IMAGE, mode="max", pool_size=(1, 2), use_channel_first=True),
        **one("merge_dims", "p", axes="static", keep_order=False),
    },
    "transposed_conv": spread("transposed_conv", filter_size=[2], n_out=2),
    "transposed_conv_overlap": shifted("transposed_conv", filter_size=[5], strides=[2], n_out=2, activation="relu"),
    "transposed_conv_valid": shifted("transposed_conv", filter_size=[3], strides=[2], padding="valid", n_out=2),
    "transposed_conv_gaps": shifted("transposed_conv", filter_size=[1], strides=[2], n_out=2, with_bias=False),
    "transposed_conv_trimmed": shifted(
        "transposed_conv", filter_size=[4], strides=[2], padding="valid", remove_padding=1, n_out=2
    ),
    "transposed_conv_extra": shifted(
        "transposed_conv", filter_size=[3], strides=[2], padding="valid", output_padding=1, n_out=2
    ),
    "transposed_conv_masked": shifted("transposed_conv", filter_size=[3], strides=[1], n_out=2, use_time_mask=True),
    "transposed_conv_2d": shifted("transposed_conv", IMAGE, filter_size=[3, 2], strides=[2, 1], n_out=1),
    # Recurrence and attention
    **{f"rec_{unit}": lstm(unit=unit) for unit in ("lstm", "lstmp", "LSTMBlock", "LSTMBlockFused", "BasicLSTM")},
    "rec_native": spread("rec", unit="nativelstm2", n_out=2, direction=-1, initial_state="zeros"),
    "rec_standard": spread("rec", unit="StandardLSTM", n_out=2, direction=-1, unit_opts={"forget_bias": 0.5}),
    "rec_many_labels": one("rec", LABELS, unit="nativelstm2", n_out=1),
    "rec_labels": one("rec", LABELS, unit="nativelstm2", n_out=2),
    "rec_projected": {"a": linear(8), **one("rec", "a", unit="nativelstm2", n_out=2, input_projection=False)},
    "rec_image": one("rec", IMAGE, unit="nativelstm2", n_out=2),
    "rec_axis": one("rec", IMAGE, unit="nativelstm2", n_out=2, axis="dim:5"),
    "self_attention": attention(),
    "self_attention_left": attention(attention_left_only=True),
    "self_attention_shift": attention(key_shift="r")
    | {"r": layer("relative_positional_encoding", n_out=2, clipping=2)},
    "self_attention_fixed": one("self_attention", num_heads=1, total_key_dim=4, n_out=2, key_shift="r")
    | {"r": layer("relative_positional_encoding", n_out=4, clipping=3, fixed=True)},
    "self_attention_time_major": LSTM | one("self_attention", "lstm", num_heads=1, total_key_dim=2, n_out=2),
    "relative_positional_encoding": one("relative_positional_encoding", n_out=2, clipping=1),
    "relative_positional_encoding_fixed": one("relative_positional_encoding", n_out=6, clipping=2, fixed=True),
    "positional_encoding": one("positional_encoding", n_out=6),
    "positional_encoding_odd": one("positional_encoding", n_out=5),
    "positional_encoding_added": spread("positional_encoding", add_to_input=True),
    "positional_encoding_offset": {
        "c": {"class": "constant", "value": 3},
        **one("positional_encoding", add_to_input=True, offset="c"),
    },
    "positional_encoding_axis": one("positional_encoding", IMAGE, n_out=4, axis="dim:5"),
    "positional_encoding_constant": one("positional_encoding", add_to_input=True, constant=2),
    # Axes
    "split_dims": one("split_dims", axis="F", dims=(-1, 1)),
    "split_dims_static": one("split_dims", axis="F", dims=(2, 2)),
    "split_dims_first": one("split_dims", axis="F", dims=(1, -1)),
    "split_dims_time": shifted("split_dims", axis="T", dims=(-1, 3)),
    "split_dims_value": shifted("split_dims", axis="T", dims=(-1, 2), pad_value=5.0),
    "split_dims_labels": one("split_dims", LABELS, axis="T", dims=(-1, 1)),
    "merge_dims": one("merge_dims", IMAGE, axes="static"),
    "merge_dims_order": one("merge_dims", IMAGE, axes=["F", "dim:5"]),
    "merge_dims_keep_order": one("merge_dims", IMAGE, axes=["F", "dim:5"], keep_order=True),
    "merge_dims_except_time": one("merge_dims", IMAGE, axes="except_time"),
    "merge_dims_time": shifted("merge_dims", IMAGE, axes=["T", "dim:5"]),
    "merge_dims_time_features": one("merge_dims", AUDIO, axes=["T", "F"]),
    "merge_dims_except_batch": one("merge_dims", AUDIO, axes="except_batch"),
    "merge_dims_spatial": one("merge_dims", IMAGE, axes="spatial"),
    "merge_dims_around_time": {
        "r": layer("reinterpret_data", IMAGE, enforce_time_major=True),
        "c": layer("conv", "r", filter_size=(1, 2), padding="same", n_out=3, in_spatial_dims=["dim:5", "T"]),
        **one("merge_dims", "c", axes=["dim:5", "F"], keep_order=True),
    },
    "merge_dims_numbers": one("merge_dims", IMAGE, axes=[2, -1]),
    "expand_dims": one("expand_dims", axis="F"),
    "expand_dims_spatial": one("expand_dims", IMAGE, axis="spatial", dim=3),
    "expand_dims_time": one("expand_dims", VECTOR, axis="T"),
    "expand_dims_second_time": one("expand_dims", axis="T"),
    "expand_dims_labels": one("expand_dims", LABELS, axis="spatial"),
    "expand_dims_position": one("expand_dims", IMAGE, axis=2, dim=3),
    "expand_dims_image_time": one("expand_dims", IMAGE, axis="T", dim=3),
    "expand_dims_number": one("expand_dims", axis=-1, dim=2),
    "squeeze": one("squeeze", AUDIO, axis="F"),
    "squeeze_static": {"e": layer("expand_dims", axis="spatial"), **one("squeeze", "e", axis="dim:1")},
    "squeeze_nothing": one("squeeze", axis=[], allow_no_op=True),
    "slice": one("slice", axis="F", slice_start=1, slice_end=3),
    "slice_reversed": one("slice", IMAGE, axis="dim:5", slice_step=-2),
    "slice_spatial_number": one("slice", IMAGE, axis="spatial:1", slice_end=-2),
    "slice_short_name": one("slice", IMAGE, axis="s:-1", slice_end=2),
    "slice_time": spread("slice", axis="T", slice_start=1, slice_step=2),
    "slice_time_end": spread("slice", axis="T", slice_end=-1),
    "slice_time_reversed": shifted("slice", axis="T", slice_step=-1),
    "slice_labels": one("slice", LABELS, axis="T", slice_step=3),
    "pad": spread("pad", axes="T", padding=(2, 1), value=3.0),
    "pad_left": spread("pad", axes="T", padding=(1, 0)),
    "pad_each_far": {
        **shifted("pad", axes="T", padding=(0, 1), value=2.0, handle_dynamic_dims=True),
        "far": layer("pad", "x", axes="T", padding=(0, 1), value=2.0, handle_dynamic_dims=True),
        **one("norm", "far", axes="T"),
    },
    "pad_int": one("pad", axes="F", padding=1),
    "pad_axes": shifted("pad", IMAGE, axes=["dim:5", "T"], padding=[(0, 1), (1, 2)]),
    "pad_each": spread("pad", axes="T", padding=(0, 2), handle_dynamic_dims=True),
    "pad_whole": shifted("pad", axes="T", padding=(0, 2), handle_dynamic_dims=False),
    **{f"pad_{mode}": one("pad", axes="F", padding=(2, 1), mode=mode) for mode in ("reflect", "replication")},
    "pad_reflect_time": shifted("pad", axes="T", padding=(2, 1), mode="reflect"),
    "window": shifted("window", window_size=3),
    "window_even": shifted("window", window_size=4),
    "window_left": shifted("window", window_size=3, window_left=2),
    "window_right": shifted("window", window_size=3, window_right=2),
    "window_stride": shifted("window", window_size=3, stride=2),
    "window_valid": shifted("window", window_size=3, padding="valid", stride=2),
    "window_axis": one("window", IMAGE, window_size=2, axis="dim:5"),
    "window_image": one("window", IMAGE, window_size=2),
    "window_labels": one("window", LABELS, window_size=2),
    **{
        f"reduce_{mode}": shifted("reduce", mode=mode, axes="T")
        for mode in ("mean", "avg", "sum", "max", "min", "logsumexp", "argmax", "argmin")
    },
    "reduce_features": one("reduce", mode="max", axis="F"),
    "reduce_argmax_features": one("reduce", mode="argmax", axis="F"),
    "reduce_image": one("reduce", IMAGE, mode="sum", axes="F"),
    "reduce_kept": shifted("reduce", mode="mean", axes="T", keep_dims=True),
    "reduce_kept_features": one("reduce", IMAGE, mode="mean", axes="F", keep_dims=True),
    "reduce_batch": shifted("reduce", mode="mean", axes=["B", "T"]),
    "reduce_time_and_features": shifted("reduce", mode="mean", axes=["T", "F"]),
    "reduce_padding": shifted("reduce", mode="mean", axes="T", use_time_mask=False),
    "gather": one("gather", axis="F", position=2),
    "gather_time": one("gather", axis="T", position=1),
    "gather_index": one("gather", axis="T", position="data:index"),
    "gather_labels": one("gather", axis="F", position="data:classes"),
    "gather_clipped": shifted("gather", axis="T", position=5, clip_to_valid=True),
    "gather_positions": one("gather", axis="T", position="data:text"),
    "gather_table": {"v": {"class": "variable", "shape": (5, 2)}, **one("gather", "v", axis="dim:5", position=LABELS)},
    "reinterpret_size_base": {
        "p": layer("pool", mode="max", pool_size=(2,), padding="same"),
        "t": layer("transposed_conv", "p", filter_size=[2], n_out=2),
        "r": layer("reinterpret_data", "t", size_base="data:classes"),
        **one("window", "r", window_size=3),
    },
    "dims_linear": {
        "a": layer("linear", out_dim=Named("four", 4)),
        **one("slice", "a", axis=Named("four", 4), slice_end=3),
    },
    "dims_split": {
        "s": layer("split_dims", axis="F", dims=(Named("rows", 2), Named("columns", 2))),
        **one(
            "merge_dims", "s", axes=[Named("columns", 2), Named("rows", 2)], keep_order=True, out_dim=Named("four", 4)
        ),
    },
    "dims_conv": {
        "c": layer(
            "conv", filter_size=[3], padding="valid", out_dim=Named("two", 2), out_spatial_dims=[Named("short")]
        ),
        **one("reduce", "c", mode="sum", axis=Named("short")),
    },
    "dims_window": {
        "w": layer("window", window_dim=Named("three", 3)),
        **one("linear", "w", in_dim=Named("three", 3), n_out=2),
    },
    "dims_renamed": {
        "r": layer("reinterpret_data", set_dim_tags={"T": Named("frames"), "F": Named("four", 4)}),
        **one("reduce", "r", mode="max", axes=["stag:frames", Named("four", 4)]),
    },
    "dims_expanded": one("expand_dims", axis="spatial", dim=Named("three", 3)),
    "dims_variable": {
        "v": {"class": "variable", "shape": [Named("three", 3)]},
        **one("combine", ["data", "v"], kind="mul", allow_broadcast_all_sources=True),
    },
    "reinterpret_sparse": one("reinterpret_data", LABELS, set_sparse_dim=7),
    "reinterpret_increase": one("reinterpret_data", LABELS, increase_sparse_dim=1),
    "reinterpret_dense": one("reinterpret_data", LABELS, set_sparse=False),
    "reinterpret_set_sparse": {
        "i": layer("reinterpret_data", LABELS, set_sparse=False),
        "s": layer("reinterpret_data", "i", set_sparse=True, set_sparse_dim=6),
        **one("linear", "s", n_out=2),
    },
    "reinterpret_axes": {"r": layer("reinterpret_data", IMAGE, set_axes={"F": "dim:5"}), **one("linear", "r", n_out=3)},
    "reinterpret_major": LSTM | one("reinterpret_data", "lstm", enforce_batch_major=True),
    "reinterpret_time_major": one("reinterpret_data", enforce_time_major=True),
    # Signals
    "hdf_dump": shifted("hdf_dump", filename="dump.hdf"),
    "hdf_dump_labels": one("hdf_dump", LABELS, filename="dump.hdf"),
    "hdf_dump_aside": {"d": layer("hdf_dump", filename="dump.hdf", is_output_layer=True), **one("linear", n_out=2)},
    "stft": SPECTRUM | one("copy", "abs"),
    "stft_padded": SPECTRUM
    | {"stft": layer("stft", AUDIO, frame_size=5, frame_shift=2, fft_size=8)}
    | one("window", "abs", window_size=3),
    "stft_squeezed": SPECTRUM
    | {"s": layer("squeeze", AUDIO, axis="F"), "stft": layer("stft", "s", frame_size=6, frame_shift=4)}
    | one("copy", "abs"),
    "mel_filterbank": SPECTRUM | one("mel_filterbank", "abs", fft_size=8, nr_of_filters=3, n_out=3),
    "mel_filterbank_range": SPECTRUM
    | one("mel_filterbank", "abs", sampling_rate=8000, fft_size=8, nr_of_filters=2, f_min=200, f_max=3000, n_out=2),
    # Losses
    "ce": with_loss("ce", loss_scale=0.5),
    "ce_smoothed": with_loss("ce", loss_opts={"label_smoothing": 0.2, "scale": 2.0}),
    "ce_focal": with_loss("ce", loss_opts={"focal_loss_factor": 2.0, "use_normalized_loss": True}),
    "ce_sigmoid": with_loss("ce", "linear", activation="sigmoid"),
    "ce_sigmoid_smoothed": with_loss("ce", "linear", activation="sigmoid", loss_opts={"label_smoothing": 0.1}),
    "ce_log_softmax": with_loss("ce", "linear", activation="log_softmax"),
    "ce_logits": with_loss("ce", "linear", loss_opts={"input_type": "logits"}),
    "ce_sigmoid_focal": with_loss("ce", "linear", activation="sigmoid", loss_opts={"focal_loss_factor": 1.5}),
    "ce_copied": {"s": layer("softmax", n_out=3), **with_loss("ce", "copy", "s", loss_opts={"label_smoothing": 0.1})},
    "ce_soft": with_loss("ce", target="soft"),
    "ce_soft_sigmoid": with_loss("ce", "linear", activation="sigmoid", target="soft"),
    "ce_unfused": with_loss("ce", loss_opts={"use_fused": False}),
    "ce_size_base": {
        "p": layer("pool", mode="max", pool_size=(2,), padding="same"),
        "t": layer("transposed_conv", "p", filter_size=[2], n_out=2),
        "r": layer("reinterpret_data", "t", size_base="data:classes"),
        **with_loss("ce", source="r"),
    },
    "ce_vector": with_loss("ce", source=VECTOR, target="index"),
    "ce_layer": {"t": layer("softmax", n_out=2), **with_loss("ce", target="layer:t")},
    "ce_registered": {"t": layer("copy", LABELS, register_as_extern_data="other"), **with_loss("ce", target="other")},
    "ce_time_major": LSTM | with_loss("ce", source="lstm"),
    "ce_unscaled": {"aux": layer("softmax", loss="ce", loss_scale=0.0), **with_loss("ce")},
    "ce_only_on_eval": {"aux": layer("softmax", loss="ce", only_on_eval=True), **with_loss("ce")},
    "ctc": with_loss("ctc", target="text", loss_opts={"beam_width": 1}),
    "ctc_beam": with_loss("ctc", target="text"),
    **{
        f"ctc_long_{width}": {
            "w": layer("window", AUDIO, window_size=3),
            "m": layer("merge_dims", "w", axes=["dim:3", "F"], keep_order=True),
            **with_loss("ctc", source="m", target="text", loss_opts={"beam_width": width}),
        }
        for width in (1, 100)
    },
    "ctc_native": with_loss("ctc", target="text", loss_opts={"use_native": True, "beam_width": 1}),
    "ctc_logits": with_loss("ctc", "linear", target="text", loss_opts={"output_in_log_space": True, "beam_width": 1}),
    "ctc_sigmoid": with_loss("ctc", "linear", activation="sigmoid", target="text", loss_opts={"beam_width": 1}),
    "ctc_normalized": with_loss(
        "ctc",
        target="text",
        loss_opts={
            "use_normalized_loss": True,
            "beam_width": 1,
            "ctc_opts": {"ignore_longer_outputs_than_inputs": True},
        },
    ),
    "mse": with_loss("mse", "linear", target="soft"),
    "mse_softmax": with_loss("mse", target="soft"),
    "mse_labels": with_loss("mse", "linear"),
    "mse_layer": PAIR | with_loss("mse", "copy", source="a", target="layer:b", loss_opts={"use_normalized_loss": True}),
    "as_is": with_loss("as_is", "linear", n_out=2),
    "as_is_frames": with_loss("as_is", "reduce", mode="sum", axes="F", loss_opts={"use_normalized_loss": True}),
    "as_is_sequences": with_loss("as_is", "reduce", mode="sum", axes=["T", "F"]),
    "as_is_scalar": with_loss("as_is", "reduce", mode="mean", axes=["B", "T", "F"]),
    "as_is_error": {"e": layer("copy", loss="as_is", loss_opts={"as_error": True}), **with_loss("ce")},
}

# Layers whose initial values are compared by their statistics. Their input has 60 features.
WIDE = {"in": linear(60)}
SCALING = "variance_scaling_initializer(mode='fan_in', distribution='{}', scale=0.78)"
INITIALIZERS = {
    "uniform": SCALING.format("uniform"),
    "normal": SCALING.format("normal"),
    "untruncated": SCALING.format("untruncated_normal"),
    "scaling": "variance_scaling_initializer()",
    "random_normal": "random_normal_initializer(mean=0.5, stddev=0.1)",
    "random_uniform": "random_uniform_initializer(-0.1, 0.3)",
    "truncated": "truncated_normal_initializer(stddev=0.2)",
    "constant": "constant_initializer(0.25)",
    "number": 0.5,
    "dict": {"class": "VarianceScaling", "scale": 2.0, "mode": "fan_out", "distribution": "uniform"},
    "arithmetic": "random_normal_initializer(stddev=1.0 / 20)",
    **{name: name for name in ("zeros", "ones", "glorot_normal", "he_normal", "he_uniform", "lecun_normal", "xavier")},
    **{name: name for name in ("orthogonal", "orthogonal_initializer(gain=2.0)", "glorot_uniform_initializer()")},
}
INITIAL_CASES = {
    **{name: one("linear", "in", n_out=100, forward_weights_init=init) for name, init in INITIALIZERS.items()},
    "linear": one("linear", "in", n_out=100, bias_init=0.5),
    "transposed": one("linear", "in", n_out=100, use_transposed_weights=True, forward_weights_init="he_uniform"),
    "conv": one("conv", "in", n_out=20, filter_size=(5,), padding="same", with_bias=True),
    "conv_fan_in": one(
        "conv", "in", n_out=40, filter_size=(5,), groups=2, padding="same", forward_weights_init="he_uniform"
    ),
    "transposed_conv": one("transposed_conv", "in", n_out=20, filter_size=[5], forward_weights_init="he_uniform"),
    "native_lstm": one("rec", "in", unit="nativelstm2", n_out=40),
    "native_lstm_options": one(
        "rec",
        "in",
        unit="nativelstm2",
        n_out=40,
        forward_weights_init="he_uniform",
        recurrent_weights_init=0.1,
        bias_init=1.0,
    ),
    "native_lstm_forward": one("rec", "in", unit="nativelstm2", n_out=40, forward_weights_init=0.2),
    "basic_lstm": one("rec", "in", unit="BasicLSTM", n_out=40),
    "basic_lstm_options": one("rec", "in", unit="BasicLSTM", n_out=40, forward_weights_init=0.2, bias_init=1.0),
    "basic_lstm_recurrent": one("rec", "in", unit="StandardLSTM", n_out=40, recurrent_weights_init=0.2),
    "self_attention": one("self_attention", "in", num_heads=2, total_key_dim=20, n_out=40),
    "relative": one("relative_positional_encoding", "in", n_out=100),
    "layer_norm": one("layer_norm", "in"),
    "norm": one("norm", "in", axes="T"),
    "batch_norm": one("batch_norm", "in", gamma_init=0.5, beta_init=0.1),
    "variable": {"output": {"class": "variable", "shape": (5000,), "init": "glorot_uniform"}},
    "variable_zero": {"output": {"class": "variable", "shape": (3,)}},
}

# Options of a dropout layer on ones of the shape [batch, time, 5, 40]. The axes that its mask varies over are compared.
ONES = {"wide": linear(40, IMAGE), "ones": layer("eval", "wide", eval="source(0) * 0.0 + 1.0")}
DROPOUT_CASES = {
    "default": {},
    "full": {"dropout_noise_shape": {"*": None}},
    "batch": {"dropout_noise_shape": {"B": None}},
    "except_time": {"dropout_noise_shape": {"*": None, "T": 1}},
    "positions": {"dropout_noise_shape": (1, None, 1, 40)},
    "axis": {"dropout_axis": "T"},
    "axes": {"dropout_axis": ["dim:5", "F"]},
    "mask": {"mask": "dropout"},
}


def modes(name):
    """A case is also run in training if that is deterministic, and may differ from evaluation."""
    return ("eval", "train") if name.startswith(("batch_norm", "ctc", "ce_only")) else ("eval",)
