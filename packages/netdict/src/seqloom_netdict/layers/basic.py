"""Layers that work on each frame by itself, and those that have no source."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

import seqloom as sl
from seqloom_netdict import activations
from seqloom_netdict.activations import Activation, Output, activate
from seqloom_netdict.axes import features_of, in_place_of, with_features
from seqloom_netdict.builtin_layer import borrowed
from seqloom_netdict.initializers import GLOROT, Initializer
from seqloom_netdict.layer import Layer
from seqloom_netdict.registry import register_layer

DType = Literal["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64", "complex64"]


def input_dim(x: sl.Tensor) -> sl.Dim:
    """The features, or the classes of labels."""
    return x.sparse_dim if x.sparse_dim is not None and x.sparse_dim.is_static() else features_of(x)


def project(x: sl.Tensor, weight: sl.Tensor, bias: sl.Tensor | None, out_dim: sl.Dim) -> sl.Tensor:
    """``x . weight + bias``, with ``out_dim`` in the place of the features. Labels pick rows."""
    in_dim = input_dim(x)
    if not x.sparse and x.dtype != weight.dtype and not sl.is_float_dtype(x.dtype):
        x = sl.cast(x, weight.dtype)
    y = borrowed(sl.Linear, in_dim=in_dim, out_dim=out_dim, weight=weight, bias=bias)(x)
    return y if x.sparse else in_place_of(y, x, {in_dim: [out_dim]})


@register_layer("linear")
def linear(
    layer: Layer,
    x: sl.Tensor,
    *,
    activation: Activation = None,
    with_bias: bool = True,
    forward_weights_init: Initializer = GLOROT,
    bias_init: Initializer = 0.0,
    use_transposed_weights: bool = False,
) -> Output:
    out_dim = layer.out_dim()
    dims = [out_dim, input_dim(x)] if use_transposed_weights else [input_dim(x), out_dim]
    weight = layer.parameter("W", dims, forward_weights_init)
    bias = layer.parameter("b", [out_dim], bias_init) if with_bias else None
    return activate(project(x, weight, bias, out_dim), activation)


@register_layer("softmax")
def softmax(
    layer: Layer,
    x: sl.Tensor,
    *,
    with_bias: bool = True,
    forward_weights_init: Initializer = GLOROT,
    bias_init: Initializer = 0.0,
    use_transposed_weights: bool = False,
) -> Output:
    return linear(
        layer,
        x,
        activation=activations.softmax,
        with_bias=with_bias,
        forward_weights_init=forward_weights_init,
        bias_init=bias_init,
        use_transposed_weights=use_transposed_weights,
    )


@register_layer("copy", "dropout")
def copy(layer: Layer, x: sl.Tensor) -> Output:
    return x


@register_layer("subnetwork")
def subnetwork(layer: Layer, x: sl.Tensor, *, subnetwork: Mapping[str, Any], concat_sources: bool = True) -> Output:
    """The inner layers are part of the graph, and ``x`` is their output."""
    return x


@register_layer("activation")
def activation(layer: Layer, x: sl.Tensor, *, activation: Activation, opts: Mapping[str, Any] | None = None) -> Output:
    return activate(x, functools.partial(activation or sl.identity, **opts) if opts else activation)


@register_layer("gating")
def gating(layer: Layer, x: sl.Tensor, *, activation: Activation, gate_activation: Activation = sl.sigmoid) -> Output:
    features = features_of(x)
    half = sl.Dim(features.width // 2, name=f"{layer.name}:feature")
    values, gates = sl.split(x, axis=features, out_dims=[half, half])
    return (activation or sl.identity)(values) * (gate_activation or sl.identity)(gates)


@register_layer("cast")
def cast(layer: Layer, x: sl.Tensor, *, dtype: DType) -> Output:
    return sl.cast(x, dtype)


@register_layer("constant")
def constant(
    layer: Layer,
    *,
    value: Any = 0.0,
    shape: Sequence[int | sl.Dim] | None = None,
    dtype: DType | None = None,
    with_batch_dim: bool = False,
    sparse_dim: sl.Dim | None = None,
    feature_dim: sl.Dim | None = None,
) -> Output:
    dims = [layer.dim(size) for size in (np.shape(value) if shape is None else shape)]
    x = sl.convert_to_tensor(value, dims=dims if np.ndim(value) else [], dtype=dtype)
    order = [sl.batch_dim, *dims] if with_batch_dim and sl.batch_dim not in dims else dims
    x = sl.expand_dims(x, [dim for dim in order if dim not in x.dims]).copy_transpose(order)
    return sl.set_sparse_dim(with_features(x, feature_dim), sparse_dim)


@register_layer("variable")
def variable(
    layer: Layer,
    *,
    shape: Sequence[int | sl.Dim],
    dtype: DType | None = None,
    init: Initializer | None = None,
    add_batch_axis: bool = False,
    add_time_axis: bool = False,
    param_name: str | None = None,
) -> Output:
    dims = [layer.dim(size) for size in shape]
    x = layer.parameter(param_name or layer.name.rpartition("/")[2], dims, 0 if init is None else init, dtype=dtype)
    added = [sl.batch_dim] * add_batch_axis + [layer.dim(1)] * add_time_axis
    return sl.expand_dims(x, added).copy_transpose(added + dims)
