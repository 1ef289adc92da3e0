"""The input side of a Conformer encoder."""

import math
from collections.abc import Sequence
from typing import Any

from seqloom.errors import ArgumentError
from seqloom.models.encoder.base import ISeqDownsamplingEncoder
from seqloom.models.parts import Block
from seqloom.nn.arguments import as_dim, require_dims, require_input
from seqloom.nn.building import build_function, build_part
from seqloom.nn.containers import ModuleList
from seqloom.nn.conv import Conv2d
from seqloom.nn.linear import Linear
from seqloom.nn.module import Module
from seqloom.ops.checks import one_per_axis
from seqloom.ops.convolution.pooling import pool2d
from seqloom.ops.convolution.windows import make_conv_out_spatial_dims
from seqloom.ops.functions import relu
from seqloom.ops.reshaping import expand_dim, merge_dims
from seqloom.tensor import Dim, Tensor

Pair = int | tuple[int, int]


class ConformerConvSubsample(ISeqDownsamplingEncoder):
    """Treats (time, feature) as an image. Each stage is a convolution, the activation and maybe max pooling.

    The lists have an entry for each stage, though ``pool_sizes`` may end early. A size or stride is one number, or a
    pair for time and features. ``out_dim`` merges the remaining features with the last stage's channels.
    """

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
        require_dims(in_dim=in_dim)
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
            windows = [(size, stride, padding)]
            if (pool := self._pool_size(i)) is not None:
                windows.append((pool, pool, "same"))
            for window, step, kind in windows:
                (_, width), (time_step, feature_step) = (one_per_axis("a size", n, 2) for n in (window, step))
                (features,) = make_conv_out_spatial_dims(
                    [features], filter_size=width, strides=feature_step, padding=kind
                )
                time_strides.append(time_step)
        self.out_dim, self.downsample_factor = features * channels, math.prod(time_strides)

    def _pool_size(self, stage: int) -> Pair | None:
        return self.pool_sizes[stage] if self.pool_sizes and stage < len(self.pool_sizes) else None

    def __call__(self, source: Tensor, *, in_spatial_dim: Dim) -> tuple[Tensor, Dim]:
        """Map ``{..., in_spatial_dim, in_dim}`` to ``[..., out_dim, time]``, and return that shorter time dim."""
        require_input(source, in_spatial_dim, self.in_dim)
        x, channels = expand_dim(source, self._dummy_in_dim), self._dummy_in_dim
        dims = [in_spatial_dim, self.in_dim]
        for i, layer in enumerate(self.conv_layers):
            x, dims = layer(x, in_spatial_dims=dims)
            x, channels = self.activation(x), layer.out_dim
            if (pool := self._pool_size(i)) is not None:
                x, dims = pool2d(x, mode="max", pool_size=pool, padding="same", in_spatial_dims=dims)
        return merge_dims(x, dims=[dims[1], channels], out_dim=self.out_dim)[0], dims[0]


class InputStage(Block, ISeqDownsamplingEncoder):
    """``input_layer``, a projection to ``out_dim`` unless that is its dim already, and a scale."""

    def __init__(
        self, in_dim: Dim, out_dim: Dim, input_layer: Any, scale: float, input_dropout: float, dropout: float = 0.0
    ) -> None:
        super().__init__(out_dim, dropout)
        require_dims(in_dim=in_dim)
        self.in_dim, self.input_embedding_scale, self.input_dropout = in_dim, scale, input_dropout
        built = input_layer is None or isinstance(input_layer, Module)
        self.input_layer = input_layer if built else build_part(input_layer, in_dim)
        features = in_dim if input_layer is None else getattr(self.input_layer, "out_dim", None)
        if not isinstance(features, Dim):
            raise ArgumentError(
                f"{type(self).__name__} needs as input_layer None, or a module with an out_dim such as "
                f"ConformerConvSubsample, but got {input_layer!r}."
            )
        self.input_projection = None if features == out_dim else Linear(features, out_dim, with_bias=False)

    def _embed(self, x: Tensor, time: Dim) -> tuple[Tensor, Dim]:
        require_input(x, time)
        if (layer := self.input_layer) is not None:
            takes_it = getattr(layer, "in_dim", self.in_dim) in (*x.dims, x.sparse_dim)
            if takes_it or layer.out_dim not in x.dims:  # If neither fits, the layer says what it lacks.
                x, time = layer(x, in_spatial_dim=time)
        x = x if self.input_projection is None else self.input_projection(x)
        return x if self.input_embedding_scale == 1 else x * self.input_embedding_scale, time
