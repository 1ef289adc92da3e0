"""Convolution and pooling. Their "same" padding is TensorFlow's, whose left part depends on the length."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import seqloom as sl
from seqloom.errors import ConfigError, DimError
from seqloom_netdict.activations import Activation, Output, activate
from seqloom_netdict.axes import Axes, batch_of, features_of, positions_in, renamed, spatial_of, whole, with_features
from seqloom_netdict.builtin_layer import BuiltinLayer
from seqloom_netdict.errors import WrongValueError
from seqloom_netdict.initializers import GLOROT, Initializer
from seqloom_netdict.registry import register_layer
from seqloom_netdict.schema import Source


def _sizes(value: Any) -> int | list[int]:
    items = value if isinstance(value, list | tuple) else [value]
    sizes: list[Any] = [item.dimension if isinstance(item, sl.Dim) else item for item in items]
    if not sizes or not all(hasattr(size, "__index__") and size > 0 for size in sizes):
        raise WrongValueError("a positive integer or a list of them")
    return list(map(int, sizes)) if items is value else int(sizes[0])


Sizes = Annotated[int | list[int], _sizes]


def _each(option: str, value: Any, count: int) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value] * count
    if len(values) != count:
        raise ConfigError(f"{option}={value!r} does not fit its {count} spatial axes")
    return values


def _padding(value: Any) -> Any:
    if isinstance(value, str) and value.lower() in ("same", "valid"):
        return value.lower()
    if not all(isinstance(size, int) and size >= 0 for size in (value if isinstance(value, list | tuple) else [value])):
        raise WrongValueError("'same', 'valid' or a number of zeros")
    return value


@dataclass
class _Windows:
    """How windows slide over a tensor, with an entry for each spatial axis."""

    dims: list[sl.Dim]
    sizes: list[int]
    strides: list[int]
    dilations: list[int]
    padding: list[Any]

    @classmethod
    def over(cls, layer: BuiltinLayer, x: sl.Tensor, axes: Axes | None, size: Sizes, *settings: Any) -> "_Windows":
        dims = spatial_of(x) if axes is None else layer.axes(x, axes)
        if isinstance(size, list) and len(size) != len(dims):
            raise DimError(f"its window has {len(size)} axes, but its input {x} has {len(dims)} spatial ones")
        named = zip(("size", "strides", "dilation_rate", "padding"), (size, *settings), strict=True)
        return cls(dims, *(_each(option, value, len(dims)) for option, value in named))

    def reached(self) -> list[sl.Dim]:
        """The dims along which a frame of the result is not just the same frame of the input."""
        settings = zip(self.dims, self.sizes, self.strides, self.padding, strict=True)
        return [dim for dim, size, stride, added in settings if size * stride > 1 or added not in ("same", "valid", 0)]

    def shifted(self, x: sl.Tensor, fill: float) -> tuple[sl.Tensor, "_Windows"]:
        """``x`` with the padding that each sequence has alone, where that differs between them, and windows for it."""
        dims, padding = list(self.dims), list(self.padding)
        for i, (dim, stride) in enumerate(zip(self.dims, self.strides, strict=True)):
            reach = (self.sizes[i] - 1) * self.dilations[i]
            if padding[i] == "same" and stride > 1 and reach and dim.need_masking():
                lengths, dims[i], padding[i] = dim.get_size_tensor(device=x.device), dim + reach, "valid"
                left = sl.maximum(reach - (lengths - 1) % stride, 0) // 2
                picks = positions_in(dims[i], x) - left
                picked = sl.gather(x, indices=picks, axis=dim, clip_to_valid=True)
                x = sl.where((picks >= 0) & (picks < lengths), picked, fill, allow_broadcast_all_sources=True)
        return x, _Windows(dims, self.sizes, self.strides, self.dilations, padding)

    def arguments(self) -> dict[str, Any]:
        return {"in_spatial_dims": self.dims, "strides": self.strides, "padding": self.padding}


def _channels_last(layer: BuiltinLayer, y: sl.Tensor, dims: list[sl.Dim], given: Sequence[sl.Dim] | None) -> sl.Tensor:
    last = [*dims, features_of(y)]
    y = y.copy_transpose([*batch_of(y), *y.remaining_dims(batch_of(y) + last), *last])
    for dim, name in zip(dims, given, strict=True) if given else ():
        y = layer.named(y, dim, name)
    return y


@register_layer("conv")
def conv(
    layer: BuiltinLayer,
    x: sl.Tensor,
    *,
    filter_size: Sizes,
    padding: Annotated[Any, _padding],
    strides: Sizes = 1,
    dilation_rate: Sizes = 1,
    groups: int = 1,
    activation: Activation = None,
    with_bias: bool | None = None,
    input_expand_dims: int = 0,
    input_add_feature_dim: bool = False,
    input_split_feature_dim: int | None = None,
    in_spatial_dims: Axes | None = None,
    out_spatial_dims: Sequence[sl.Dim] | None = None,
    forward_weights_init: Initializer = GLOROT,
    bias_init: Initializer = 0.0,
    filter: Source | None = None,
    bias: Source | None = None,
    use_time_mask: bool = False,
    auto_use_channel_first: bool | None = None,
) -> Output:
    x = sl.expand_dims(x, [layer.dim(1) for _ in range(input_expand_dims)])
    if channels := input_split_feature_dim or int(input_add_feature_dim):
        parts = [layer.dim(features_of(x).width // channels), layer.dim(channels)]
        x = with_features(sl.split_dims(x, axis=features_of(x), dims=parts), parts[1])
    in_dim, out_dim = features_of(x), layer.out_dim()
    if groups < 1 or in_dim.width % groups or out_dim.width % groups:
        raise DimError(f"{groups} groups do not divide {in_dim.width} inputs and {out_dim.width} outputs")
    windows = _Windows.over(layer, x, in_spatial_dims, filter_size, strides, dilation_rate, padding)
    taps = [layer.dim(size) for size in windows.sizes]
    dims = [*taps, layer.dim(in_dim.width // groups), out_dim]
    filter = layer.parameter("W", dims, forward_weights_init) if filter is None else _by_position(filter, dims)
    if bias is not None:
        bias = _by_position(bias, [out_dim])
    elif layer.behavior_version >= 10 if with_bias is None else with_bias:
        bias = layer.parameter("bias", [out_dim], bias_init)
    masked = not layer.leaks(*windows.reached()) or use_time_mask
    if layer.mask_padding:
        x, windows = windows.shifted(x, 0.0)
    y, spatial = sl.conv(
        x,
        in_dim=in_dim,
        out_dim=out_dim,
        filter=filter,
        filter_size=taps,
        bias=bias,
        groups=groups,
        dilation_rate=windows.dilations,
        use_mask=masked,
        **windows.arguments(),
    )
    return activate(_channels_last(layer, y, spatial, out_spatial_dims), activation)


def _by_position(x: sl.Tensor, dims: list[sl.Dim]) -> sl.Tensor:
    return sl.Tensor(x.name, dims, raw_tensor=x.raw_tensor)


@register_layer("pool")
def pool(
    layer: BuiltinLayer,
    x: sl.Tensor,
    *,
    mode: Literal["max", "avg"],
    pool_size: Sizes,
    padding: Literal["same", "valid"] = "valid",
    strides: Sizes | None = None,
    dilation_rate: Sizes = 1,
    in_spatial_dims: Axes | None = None,
    out_spatial_dims: Sequence[sl.Dim] | None = None,
    use_time_mask: bool = False,
    use_channel_first: bool | None = None,
) -> Output:
    features = features_of(x)
    windows = _Windows.over(layer, x, in_spatial_dims, pool_size, strides or pool_size, dilation_rate, padding)
    dims = sl.make_conv_out_spatial_dims(
        windows.dims, filter_size=windows.sizes, padding=padding, strides=windows.strides, dilation_rate=dilation_rate
    )

    def pooled(x: sl.Tensor, windows: _Windows) -> sl.Tensor:
        y, own = sl.pool(x, mode=mode, pool_size=windows.sizes, dilation_rate=windows.dilations, **windows.arguments())
        for old, new in zip(own, dims, strict=True):
            y = renamed(y, old, new)
        return y

    if layer.leaks(*windows.reached()) and not use_time_mask:
        for i, dim in enumerate(windows.dims):
            x, windows.dims[i] = whole(x, dim) if dim.need_masking() else (x, dim)
    if not layer.mask_padding:
        y = pooled(x, windows)
    elif mode == "max":
        y = pooled(*windows.shifted(x, -float("inf")))
    else:
        real = sl.ones([*batch_of(x), *windows.dims], dtype=x.dtype, device=x.device)
        y = pooled(*windows.shifted(x, 0.0)) / sl.maximum(pooled(*windows.shifted(real, 0.0)), 1e-9)
    return _channels_last(layer, with_features(y, features), dims, out_spatial_dims)


@register_layer("transposed_conv")
def transposed_conv(
    layer: BuiltinLayer,
    x: sl.Tensor,
    *,
    filter_size: Sizes,
    strides: Sizes | None = None,
    padding: Literal["same", "valid"] = "same",
    remove_padding: int | Sequence[int] = 0,
    output_padding: int | Sequence[int | None] | None = None,
    activation: Activation = None,
    with_bias: bool = True,
    in_spatial_dims: Axes | None = None,
    out_spatial_dims: Sequence[sl.Dim] | None = None,
    forward_weights_init: Initializer = GLOROT,
    bias_init: Initializer = 0.0,
    use_time_mask: bool = False,
) -> Output:
    in_dim, out_dim = features_of(x), layer.out_dim()
    windows = _Windows.over(layer, x, in_spatial_dims, filter_size, strides or filter_size, 1, padding)
    taps = [layer.dim(size) for size in windows.sizes]
    shape = [windows.sizes[0], 1, out_dim.width, in_dim.width] if len(taps) == 1 else None
    y, spatial = sl.transposed_conv(
        x,
        in_dim=in_dim,
        out_dim=out_dim,
        filter=layer.parameter("W_native_transposed_conv", [*taps, out_dim, in_dim], forward_weights_init, shape=shape),
        filter_size=taps,
        bias=layer.parameter("bias", [out_dim], bias_init) if with_bias else None,
        remove_padding=remove_padding,
        output_padding=output_padding,
        use_mask=not layer.leaks(*windows.dims) or use_time_mask,
        in_spatial_dims=windows.dims,
        strides=windows.strides,
        padding=padding,
    )
    return activate(_channels_last(layer, y, spatial, out_spatial_dims), activation)
