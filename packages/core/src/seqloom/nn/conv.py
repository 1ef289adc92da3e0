"""Convolution layers."""

from collections.abc import Sequence
from typing import ClassVar

from seqloom.errors import DimError
from seqloom.nn import init
from seqloom.nn.building import as_dim
from seqloom.nn.module import Module
from seqloom.nn.parameter import Parameter
from seqloom.ops.convolution import Ints, Padding, conv
from seqloom.ops.support import one_per_axis
from seqloom.tensor import Dim, Tensor


class _Conv(Module):
    """``filter`` is stored as ``[out_dim, in_dim / groups, filter_size...]``. See ``conv`` for the options."""

    nd: ClassVar[int]

    def __init__(
        self,
        in_dim: Dim,
        out_dim: Dim,
        filter_size: int | Dim | Sequence[int | Dim],
        *,
        padding: Padding,
        strides: Ints | None = None,
        dilation_rate: Ints | None = None,
        groups: int | None = None,
        with_bias: bool = True,
    ) -> None:
        if groups and (in_dim.width % groups or out_dim.width % groups):
            raise DimError(f"{type(self).__name__} cannot divide {in_dim} and {out_dim} into {groups} groups.")
        self.in_dim, self.out_dim, self.groups, self.with_bias = in_dim, out_dim, groups, with_bias
        self.padding, self.strides, self.dilation_rate = padding, strides, dilation_rate
        sizes: list[int | Dim] = one_per_axis("filter_size", filter_size, self.nd)
        self.filter_size = [as_dim(size, f"filter{i}") for i, size in enumerate(sizes)]
        self.filter_in_dim = in_dim // (groups or 1)
        if self.filter_in_dim == out_dim:
            self.filter_in_dim = in_dim.copy(match_priority=1)
        self.filter = Parameter([out_dim, self.filter_in_dim, *self.filter_size], initial=init.Glorot())
        self.bias = Parameter([out_dim], initial=0.0) if with_bias else None

    def _convolve(
        self, source: Tensor, in_spatial_dims: Sequence[Dim], out_spatial_dims: Sequence[Dim] | None
    ) -> tuple[Tensor, list[Dim]]:
        return conv(
            source,
            in_dim=self.in_dim,
            out_dim=self.out_dim,
            in_spatial_dims=in_spatial_dims,
            out_spatial_dims=out_spatial_dims,
            filter=self.filter,
            filter_size=self.filter_size,
            padding=self.padding,
            strides=self.strides,
            dilation_rate=self.dilation_rate,
            groups=self.groups,
            bias=self.bias,
        )


class Conv1d(_Conv):
    """A convolution along one dim."""

    nd = 1

    def __call__(
        self, source: Tensor, *, in_spatial_dim: Dim, out_spatial_dim: Dim | None = None
    ) -> tuple[Tensor, Dim]:
        """Map ``{..., in_spatial_dim, in_dim}`` to ``[..., out_dim, spatial dim]``, and return that spatial dim."""
        result, (dim,) = self._convolve(
            source, [in_spatial_dim], None if out_spatial_dim is None else [out_spatial_dim]
        )
        return result, dim


class _ConvNd(_Conv):
    def __call__(
        self, source: Tensor, *, in_spatial_dims: Sequence[Dim], out_spatial_dims: Sequence[Dim] | None = None
    ) -> tuple[Tensor, list[Dim]]:
        """Map ``{..., in_spatial_dims, in_dim}`` to ``[..., out_dim, spatial dims]``, and return those dims."""
        return self._convolve(source, in_spatial_dims, out_spatial_dims)


class Conv2d(_ConvNd):
    """A convolution along two dims."""

    nd = 2


class Conv3d(_ConvNd):
    """A convolution along three dims."""

    nd = 3
