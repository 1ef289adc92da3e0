"""The Conformer encoder."""

import inspect
import math
from collections.abc import Callable, MutableMapping, Sequence
from typing import Any

from seqloom.errors import ArgumentError
from seqloom.models.encoder.base import ISeqDownsamplingEncoder
from seqloom.models.feed_forward import FeedForward, build_ff
from seqloom.models.parts import (
    DEFAULT_MODEL_DIM,
    Block,
    make_layers,
    make_norm,
    make_pos_enc,
    self_att_options,
    specified,
)
from seqloom.nn.building import as_dim, build_function, build_part
from seqloom.nn.containers import ModuleList, Sequential
from seqloom.nn.conv import Conv1d, Conv2d
from seqloom.nn.linear import Linear
from seqloom.nn.module import Module
from seqloom.nn.norms import BatchNorm, LayerNorm
from seqloom.nn.relative_attention import RelPosSelfAttention
from seqloom.ops.convolution import make_conv_out_spatial_dims, pool2d
from seqloom.ops.functions import gating, relu, silu
from seqloom.ops.reshaping import expand_dim, merge_dims
from seqloom.ops.support import one_per_axis
from seqloom.switches import get_switches
from seqloom.tensor import Dim, Tensor, cast
from seqloom.tensor.defaults import set_default_device_ctx
from seqloom.util import NotSpecified

__all__ = [
    "ConformerConvBlock",
    "ConformerConvSubsample",
    "ConformerEncoder",
    "ConformerEncoderLayer",
    "ConformerPositionwiseFeedForward",
    "conv_norm_use_mask_default",
    "make_ff",
    "make_norm",
]

Pair = int | tuple[int, int]


class ConformerPositionwiseFeedForward(FeedForward):
    """``FeedForward`` with swish."""

    def __init__(
        self, out_dim: Dim, *, ff_dim: Any = NotSpecified, dropout: float = 0.1, activation: Any = silu, **kwargs: Any
    ) -> None:
        super().__init__(out_dim, ff_dim=ff_dim, dropout=dropout, activation=activation, **kwargs)


def make_ff(*, out_dim: Dim, ff: Any, ff_dim: Any, ff_activation: Any, dropout: float) -> Any:
    """A Conformer layer's feed-forward block, from a class, a module or a dict."""
    return build_ff(ff, ConformerPositionwiseFeedForward, out_dim, ff_dim, ff_activation, dropout)


def conv_norm_use_mask_default() -> bool:
    """Whether the batch norm of the convolution block ignores the padding."""
    return get_switches().conformer_norm_masking


class ConformerConvBlock(Module):
    """A gated projection, a depthwise convolution, the norm, swish and another projection."""

    def __init__(self, out_dim: Dim, *, kernel_size: int, norm: Any) -> None:
        self.out_dim = out_dim
        self.positionwise_conv1 = Linear(out_dim, 2 * out_dim)
        self.depthwise_conv = Conv1d(out_dim, out_dim, kernel_size, groups=out_dim.dimension, padding="same")
        self.positionwise_conv2 = Linear(out_dim, out_dim)
        self.norm = norm
        self._norm_takes_dim = "spatial_dim" in inspect.signature(norm).parameters

    def __call__(self, inp: Tensor, *, spatial_dim: Dim) -> Tensor:
        """Map ``{..., spatial_dim, out_dim}`` to the same dims."""
        x, _ = gating(self.positionwise_conv1(inp))
        x, _ = self.depthwise_conv(x, in_spatial_dim=spatial_dim)
        x = self.norm(x, spatial_dim=spatial_dim) if self._norm_takes_dim else self.norm(x)
        return self.positionwise_conv2(silu(x))


class ConformerConvSubsample(ISeqDownsamplingEncoder):
    """Treats (time, feature) as an image. Each stage is a convolution, the activation and maybe max pooling."""

    def __init__(
        self,
        in_dim: Dim,
        *,
        out_dims: Sequence[Dim | int],
        filter_sizes: Sequence[Pair],
        strides: Sequence[Pair] | None = None,
        pool_sizes: Sequence[Pair] | None = None,
        activation: Any = relu,
        padding: str = "same",
    ) -> None:
        strides = strides or [1] * len(out_dims)
        if not len(out_dims) == len(filter_sizes) == len(strides):
            raise ArgumentError("ConformerConvSubsample needs a filter size and strides for each of its out_dims.")
        self.in_dim, self.pool_sizes, self.activation = in_dim, pool_sizes, build_function(activation)
        self.conv_layers = ModuleList()
        self._dummy_in_dim = channels = Dim(1, name="channel")
        features, time_strides = in_dim, []
        for i, (out_dim, size, stride) in enumerate(zip(out_dims, filter_sizes, strides, strict=True)):
            layer = Conv2d(channels, as_dim(out_dim, f"channels{i}"), size, strides=stride, padding=padding)
            self.conv_layers.append(layer)
            channels = layer.out_dim
            windows = [(size, stride, padding), *((pool, pool, "same") for pool in (pool_sizes or [])[i : i + 1])]
            for window, step, kind in windows:
                (_, width), (time_step, feature_step) = (one_per_axis("a size", n, 2) for n in (window, step))
                (features,) = make_conv_out_spatial_dims(
                    [features], filter_size=width, strides=feature_step, padding=kind
                )
                time_strides.append(time_step)
        self.out_dim, self.downsample_factor = features * channels, math.prod(time_strides)

    def __call__(self, source: Tensor, *, in_spatial_dim: Dim) -> tuple[Tensor, Dim]:
        """Map ``{..., in_spatial_dim, in_dim}`` to ``[..., out_dim, time]``, and return that shorter time dim."""
        x, channels = expand_dim(source, self._dummy_in_dim), self._dummy_in_dim
        dims = [in_spatial_dim, self.in_dim]
        for i, layer in enumerate(self.conv_layers):
            x, dims = layer(x, in_spatial_dims=dims)
            x, channels = self.activation(x), layer.out_dim
            if i < len(self.pool_sizes or ()):
                assert self.pool_sizes is not None
                x, dims = pool2d(x, mode="max", pool_size=self.pool_sizes[i], padding="same", in_spatial_dims=dims)
        return merge_dims(x, dims=[dims[1], channels], out_dim=self.out_dim)[0], dims[0]


class ConformerEncoderLayer(Block):
    """Half a feed-forward step, self-attention, a convolution block, another half step and a norm."""

    def __init__(
        self,
        out_dim: Dim = DEFAULT_MODEL_DIM,
        *,
        ff: Any = NotSpecified,
        ff_dim: Any = NotSpecified,
        ff_activation: Any = NotSpecified,
        dropout: float = 0.1,
        conv_kernel_size: int = 32,
        conv_norm: Any = NotSpecified,
        conv_norm_opts: dict[str, Any] | None = None,
        num_heads: int | Dim = 4,
        self_att: Any = None,
        self_att_opts: dict[str, Any] | None = None,
        att_dropout: float = 0.1,
        norm: Any = LayerNorm,
    ) -> None:
        super().__init__(out_dim, dropout)
        self.ffn1 = make_ff(out_dim=out_dim, ff=ff, ff_dim=ff_dim, ff_activation=ff_activation, dropout=dropout)
        self.ffn1_layer_norm = make_norm(norm, out_dim)
        self.ffn2 = make_ff(out_dim=out_dim, ff=ff, ff_dim=ff_dim, ff_activation=ff_activation, dropout=dropout)
        self.ffn2_layer_norm = make_norm(norm, out_dim)
        conv_norm_opts = dict(conv_norm_opts or {})
        if conv_norm is NotSpecified or conv_norm is BatchNorm:
            conv_norm, conv_norm_opts = BatchNorm, {"use_mask": conv_norm_use_mask_default(), **conv_norm_opts}
        conv_norm = build_part(conv_norm, out_dim, **conv_norm_opts)
        self.conv_block = ConformerConvBlock(out_dim, kernel_size=conv_kernel_size, norm=conv_norm)
        self.conv_layer_norm = make_norm(norm, out_dim)
        options = self_att_options(out_dim, num_heads, att_dropout) | (self_att_opts or {})
        self.self_att = build_part(self_att or RelPosSelfAttention, **options)
        self.self_att_layer_norm = make_norm(norm, out_dim)
        self.final_layer_norm = make_norm(norm, out_dim)

    def __call__(self, inp: Tensor, *, spatial_dim: Dim) -> Tensor:
        """Map ``{..., spatial_dim, out_dim}`` to the same dims."""
        x = 0.5 * self._drop(self.ffn1(self.ffn1_layer_norm(inp))) + inp
        attended = self.self_att(self.self_att_layer_norm(x), axis=spatial_dim)
        x = self._drop(attended[0] if isinstance(attended, tuple) else attended) + x  # A causal one adds its state.
        x = self._drop(self.conv_block(self.conv_layer_norm(x), spatial_dim=spatial_dim)) + x
        x = 0.5 * self._drop(self.ffn2(self.ffn2_layer_norm(x))) + x
        normalized: Tensor = self.final_layer_norm(x)
        return normalized


class ConformerEncoder(Block, ISeqDownsamplingEncoder):
    """``input_layer``, a projection to ``out_dim`` unless that is its dim already, and the layers."""

    def __init__(
        self,
        in_dim: Dim,
        out_dim: Dim | int = DEFAULT_MODEL_DIM,
        *,
        num_layers: int,
        input_layer: Any,
        input_embedding_scale: float | None = None,
        pos_enc: Any = None,
        input_dropout: float = 0.1,
        ff_dim: Any = NotSpecified,
        ff_activation: Any = NotSpecified,
        dropout: float = 0.1,
        conv_kernel_size: Any = NotSpecified,
        conv_norm: Any = NotSpecified,
        num_heads: int | Dim = 4,
        att_dropout: float = 0.1,
        encoder_layer: Any = None,
        encoder_layer_opts: dict[str, Any] | None = None,
        sequential: Callable[..., Any] = Sequential,
    ) -> None:
        out_dim = as_dim(out_dim, "model")
        super().__init__(out_dim, dropout)
        self.in_dim, self.input_dropout = in_dim, input_dropout
        built = input_layer is None or isinstance(input_layer, Module)
        self.input_layer = input_layer if built else build_part(input_layer, in_dim)
        features = in_dim if input_layer is None else self.input_layer.out_dim
        self.input_projection = None if features == out_dim else Linear(features, out_dim, with_bias=False)
        if input_embedding_scale is None:
            input_embedding_scale = 1.0 if pos_enc is None else out_dim.width**0.5
        self.input_embedding_scale, self.pos_enc = input_embedding_scale, make_pos_enc(pos_enc, out_dim)
        options = specified(
            ff_dim=ff_dim, ff_activation=ff_activation, conv_kernel_size=conv_kernel_size, conv_norm=conv_norm
        )
        options |= {"out_dim": out_dim, "dropout": dropout, "num_heads": num_heads, "att_dropout": att_dropout}
        options |= encoder_layer_opts or {}
        self.layers = make_layers(encoder_layer or ConformerEncoderLayer, num_layers, sequential, options)

    def __call__(
        self, source: Tensor, *, in_spatial_dim: Dim, collected_outputs: MutableMapping[str, Tensor] | None = None
    ) -> tuple[Tensor, Dim]:
        """Map ``{..., in_spatial_dim, in_dim}`` to ``[..., time, out_dim]``, and return that time dim.

        An input without ``in_dim`` is taken as the output of ``input_layer``.
        """
        x, time = source, in_spatial_dim
        if self.input_layer is not None and getattr(self.input_layer, "in_dim", self.in_dim) in (*x.dims, x.sparse_dim):
            x, time = self.input_layer(x, in_spatial_dim=time)
        x = x if self.input_projection is None else self.input_projection(x)
        x = x if self.input_embedding_scale == 1 else x * self.input_embedding_scale
        if self.pos_enc is not None:
            with set_default_device_ctx(x.device):
                x = x + cast(self.pos_enc(spatial_dim=time), x.dtype)
        x = self._drop(x, rate=self.input_dropout)
        return self.layers(x, spatial_dim=time, collected_outputs=collected_outputs), time
