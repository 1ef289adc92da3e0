"""Self-attention and position encodings."""

import seqloom as sl
from seqloom.errors import DimError
from seqloom_netdict.axes import Axes, batch_of, features_of, positions_in, renamed, whole, with_features
from seqloom_netdict.builtin_layer import BuiltinLayer
from seqloom_netdict.initializers import GLOROT, Initializer
from seqloom_netdict.layers.basic import input_dim, project
from seqloom_netdict.registry import register_layer
from seqloom_netdict.schema import Rate, Source


@register_layer("self_attention")
def self_attention(
    layer: BuiltinLayer,
    x: sl.Tensor,
    *,
    num_heads: int,
    total_key_dim: int,
    key_shift: Source | None = None,
    attention_left_only: bool = False,
    attention_dropout: Rate = 0.0,
    forward_weights_init: Initializer = GLOROT,
) -> sl.Tensor:
    out_dim, time = layer.out_dim(), layer.axis(x, "T")
    if num_heads < 1 or total_key_dim % num_heads or out_dim.width % num_heads:
        raise DimError(f"{num_heads} heads do not divide total_key_dim={total_key_dim} and n_out={out_dim.width}")
    layer.looks_along(time)
    heads, key_dim, value_dim = map(layer.dim, (num_heads, total_key_dim // num_heads, out_dim.width // num_heads))
    per_head = layer.dim(2 * key_dim.width + value_dim.width)
    fused = layer.dim(num_heads * per_head.width)
    qkv = project(x, layer.parameter("QKV", [input_dim(x), fused], forward_weights_init), None, fused)
    # RETURNN's padded frames attend to the padding before them too.
    qkv, frames = whole(qkv, time) if attention_left_only and layer.padding_matters else (qkv, time)
    qkv = sl.split_dims(qkv, axis=fused, dims=[heads, per_head])
    query, keys, values = sl.split(qkv, axis=per_head, out_dims=[key_dim, key_dim, value_dim])
    bias = None
    if key_shift is not None:
        if len(key_shift.dims) != 3 or key_shift.dim != key_dim.dimension:
            raise DimError(f"key_shift needs [queries, keys, {key_dim.width}], but is {key_shift}")
        shift = sl.Tensor("shift", [frames, frames.twin(), key_dim], raw_tensor=key_shift.raw_tensor)
        bias = sl.matmul(query * key_dim.width**-0.5, shift, reduce=key_dim)
    y = sl.dot_attention(
        query,
        keys,
        values,
        key_dim=key_dim,
        axis=frames,
        bias=bias,
        att_dropout=attention_dropout,
        att_dropout_broadcast=False,
        causal_query_spatial_dim=frames if attention_left_only else None,
    )
    y = renamed(sl.merge_dims(y, dims=[heads, value_dim], out_dim=out_dim)[0], frames, time)
    order = [*batch_of(y), time]
    return with_features(y, out_dim).copy_transpose([*order, *y.remaining_dims([*order, out_dim]), out_dim])


@register_layer("relative_positional_encoding")
def relative_positional_encoding(
    layer: BuiltinLayer,
    x: sl.Tensor,
    *,
    clipping: int = 16,
    fixed: bool = False,
    forward_weights_init: Initializer = GLOROT,
) -> sl.Tensor:
    """The result has the queries' positions, the keys' and the features, and no batch."""
    out_dim, time, rows = layer.out_dim(), layer.axis(x, "T"), layer.dim(2 * clipping + 1)
    if fixed:
        table = sl.sinusoidal_encoding(positions_in(rows, x), feat_dim=out_dim)
    else:
        table = layer.parameter("encoding_matrix", [rows, out_dim], forward_weights_init)
    # The positions in the padding get their rows too.
    queries, keys = (whole(positions_in(time, x), time) for _ in range(2))
    distances = sl.clip_by_value(sl.combine_bc(keys[0], "-", queries[0]), -clipping, clipping) + clipping
    y = sl.gather(table, indices=distances, axis=rows).copy_transpose([queries[1], keys[1], out_dim])
    return with_features(renamed(renamed(y, queries[1], time), keys[1], time.twin()), out_dim)


@register_layer("positional_encoding")
def positional_encoding(
    layer: BuiltinLayer,
    x: sl.Tensor,
    *,
    axis: Axes = "T",
    add_to_input: bool = False,
    constant: int = -1,
    offset: Source | None = None,
) -> sl.Tensor:
    time, out_dim = layer.axis(x, axis), features_of(x) if add_to_input or layer.size is None else layer.out_dim()
    layer.looks_along(time)
    positions = positions_in(time, x) if constant < 0 else positions_in(time, x) * 0 + constant
    y = sl.sinusoidal_encoding(positions if offset is None else positions + offset, feat_dim=out_dim)
    if add_to_input:
        return x + y
    others = [dim for dim in x.dims if dim != x.feature_dim]
    y = sl.expand_dims(y, [dim for dim in others if dim not in y.dims])
    return y.copy_transpose([*others, out_dim])
