"""Convolution layers."""

from collections.abc import Sequence
from typing import Any, ClassVar

from seqloom import init
from seqloom.nn.arguments import as_dim, require_dims, require_divisible, require_input
from seqloom.nn.linear import dim_match_priority_when_needed
from seqloom.nn.module import Module
from seqloom.nn.parameter import Parameter
from seqloom.ops.checks import one_per_axis, require_at_least
from seqloom.ops.convolution.forward import conv
from seqloom.ops.convolution.transposed import transposed_conv
from seqloom.ops.convolution.windows import Ints, Padding
from seqloom.tensor import Dim, Tensor

Sizes = int | Dim | Sequence[int | Dim]


class _Filter(Module):
    """What all convolution layers share. Their classes differ in the op, and in the number of spatial dims."""

    nd: ClassVar[int]

    def __init__(
        self, in_dim: Dim, out_dim: Dim, filter_size: Sizes, padding: Padding, strides: Ints | None, with_bias: bool
    ) -> None:
        require_dims(in_dim=in_dim, out_dim=out_dim)
        self.in_dim, self.out_dim, self.with_bias = in_dim, out_dim, with_bias
        self.padding, self.strides = padding, strides
        sizes: list[int | Dim] = one_per_axis("filter_size", filter_size, self.nd)
        self.filter_size = [as_dim(size, f"filter{i}") for i, size in enumerate(sizes)]
        for size in self.filter_size:
            require_at_least("filter_size", size.width, 1)

    def _add_parameters(self, *channels: Dim) -> None:
        self.filter = Parameter([*channels, *self.filter_size], initial=init.Glorot())
        self.bias = Parameter([self.out_dim], initial=0.0) if self.with_bias else None

    def _op(self, source: Tensor, **arguments: Any) -> tuple[Tensor, list[Dim]]:
        raise NotImplementedError

    def _convolve(
        self, source: Tensor, in_spatial_dims: Sequence[Dim], out_spatial_dims: Sequence[Dim] | None
    ) -> tuple[Tensor, list[Dim]]:
        require_input(source)
        return self._op(
            source,
            in_dim=self.in_dim,
            out_dim=self.out_dim,
            in_spatial_dims=in_spatial_dims,
            out_spatial_dims=out_spatial_dims,
            filter=self.filter,
            filter_size=self.filter_size,
            padding=self.padding,
            strides=self.strides,
            bias=self.bias,
        )


class _Conv(_Filter):
    def __init__(
        self,
        in_dim: Dim,
        out_dim: Dim,
        filter_size: Sizes,
        *,
        padding: Padding,
        strides: Ints | None = None,
        dilation_rate: Ints | None = None,
        groups: int | None = None,
        with_bias: bool = True,
    ) -> None:
        super().__init__(in_dim, out_dim, filter_size, padding, strides, with_bias)
        require_divisible(in_dim, groups or 1, "groups")
        require_divisible(out_dim, groups or 1, "groups")
        self.dilation_rate, self.groups = dilation_rate, groups
        self.filter_in_dim = dim_match_priority_when_needed(in_dim // (groups or 1), out_dim)
        self._add_parameters(out_dim, self.filter_in_dim)

    def _op(self, source: Tensor, **arguments: Any) -> tuple[Tensor, list[Dim]]:
        return conv(source, dilation_rate=self.dilation_rate, groups=self.groups, **arguments)


class _TransposedConv(_Filter):
    def __init__(
        self,
        in_dim: Dim,
        out_dim: Dim,
        filter_size: Sizes,
        *,
        padding: str,
        remove_padding: Ints = 0,
        output_padding: int | Sequence[int | None] | None = None,
        strides: Ints | None = None,
        with_bias: bool = True,
    ) -> None:
        super().__init__(in_dim, out_dim, filter_size, padding, strides, with_bias)
        self.remove_padding, self.output_padding = remove_padding, output_padding
        self.filter_in_dim = dim_match_priority_when_needed(in_dim, out_dim)
        self._add_parameters(self.filter_in_dim, out_dim)

    def _op(self, source: Tensor, **arguments: Any) -> tuple[Tensor, list[Dim]]:
        return transposed_conv(
            source, remove_padding=self.remove_padding, output_padding=self.output_padding, **arguments
        )


class _Conv1dCall(_Filter):
    nd = 1

    def __call__(
        self, source: Tensor, *, in_spatial_dim: Dim, out_spatial_dim: Dim | None = None
    ) -> tuple[Tensor, Dim]:
        """Map ``{..., in_spatial_dim, in_dim}`` to ``[..., out_dim, spatial dim]``, and return that spatial dim."""
        result, (dim,) = self._convolve(
            source, [in_spatial_dim], None if out_spatial_dim is None else [out_spatial_dim]
        )
        return result, dim


class _ConvNdCall(_Filter):
    def __call__(
        self, source: Tensor, *, in_spatial_dims: Sequence[Dim], out_spatial_dims: Sequence[Dim] | None = None
    ) -> tuple[Tensor, list[Dim]]:
        """Map ``{..., in_spatial_dims, in_dim}`` to ``[..., out_dim, spatial dims]``, and return those dims."""
        return self._convolve(source, in_spatial_dims, out_spatial_dims)


class Conv1d(_Conv, _Conv1dCall):
    """A convolution along one dim. It sees zeros behind each sequence's end. See ``conv`` for the options.

    ``filter`` is stored as ``[out_dim, in_dim / groups, filter_size]``.
    """


class Conv2d(_Conv, _ConvNdCall):
    """``Conv1d`` along two dims. A size or stride is one number for both, or a pair."""

    nd = 2


class Conv3d(_Conv, _ConvNdCall):
    """``Conv1d`` along three dims."""

    nd = 3


class TransposedConv1d(_TransposedConv, _Conv1dCall):
    """A transposed convolution along one dim. See ``transposed_conv`` for the options.

    ``filter`` is stored as ``[in_dim, out_dim, filter_size]``.
    """


class TransposedConv2d(_TransposedConv, _ConvNdCall):
    """``TransposedConv1d`` along two dims."""

    nd = 2


class TransposedConv3d(_TransposedConv, _ConvNdCall):
    """``TransposedConv1d`` along three dims."""

    nd = 3
