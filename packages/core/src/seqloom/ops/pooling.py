"""Shorthands for ``pool``."""

from collections.abc import Sequence

from seqloom.ops.convolution import Ints, Padding, pool
from seqloom.tensor import Dim, Tensor


def pool1d(
    source: Tensor,
    *,
    mode: str,
    pool_size: Ints,
    padding: Padding = "valid",
    dilation_rate: Ints = 1,
    strides: Ints | None = None,
    in_spatial_dim: Dim,
    out_spatial_dim: Dim | None = None,
) -> tuple[Tensor, Dim]:
    """``pool`` along one dim."""
    result, (dim,) = pool(
        source,
        nd=1,
        mode=mode,
        pool_size=pool_size,
        padding=padding,
        dilation_rate=dilation_rate,
        strides=strides,
        in_spatial_dims=in_spatial_dim,
        out_spatial_dims=out_spatial_dim,
    )
    return result, dim


def pool2d(
    source: Tensor,
    *,
    mode: str,
    pool_size: Ints,
    padding: Padding = "valid",
    dilation_rate: Ints = 1,
    strides: Ints | None = None,
    in_spatial_dims: Dim | Sequence[Dim],
    out_spatial_dims: Dim | Sequence[Dim] | None = None,
) -> tuple[Tensor, list[Dim]]:
    """``pool`` along two dims."""
    return pool(
        source,
        nd=2,
        mode=mode,
        pool_size=pool_size,
        padding=padding,
        dilation_rate=dilation_rate,
        strides=strides,
        in_spatial_dims=in_spatial_dims,
        out_spatial_dims=out_spatial_dims,
    )


def pool3d(
    source: Tensor,
    *,
    mode: str,
    pool_size: Ints,
    padding: Padding = "valid",
    dilation_rate: Ints = 1,
    strides: Ints | None = None,
    in_spatial_dims: Dim | Sequence[Dim],
    out_spatial_dims: Dim | Sequence[Dim] | None = None,
) -> tuple[Tensor, list[Dim]]:
    """``pool`` along three dims."""
    return pool(
        source,
        nd=3,
        mode=mode,
        pool_size=pool_size,
        padding=padding,
        dilation_rate=dilation_rate,
        strides=strides,
        in_spatial_dims=in_spatial_dims,
        out_spatial_dims=out_spatial_dims,
    )


def max_pool(
    source: Tensor,
    *,
    pool_size: Ints,
    padding: Padding = "valid",
    dilation_rate: Ints = 1,
    strides: Ints | None = None,
    in_spatial_dims: Dim | Sequence[Dim],
    out_spatial_dims: Dim | Sequence[Dim] | None = None,
) -> tuple[Tensor, list[Dim]]:
    """``pool`` with the mode "max"."""
    return pool(
        source,
        mode="max",
        pool_size=pool_size,
        padding=padding,
        dilation_rate=dilation_rate,
        strides=strides,
        in_spatial_dims=in_spatial_dims,
        out_spatial_dims=out_spatial_dims,
    )


def max_pool1d(
    source: Tensor,
    *,
    pool_size: Ints,
    padding: Padding = "valid",
    dilation_rate: Ints = 1,
    strides: Ints | None = None,
    in_spatial_dim: Dim,
    out_spatial_dim: Dim | None = None,
) -> tuple[Tensor, Dim]:
    """``max_pool`` along one dim."""
    result, (dim,) = pool(
        source,
        nd=1,
        mode="max",
        pool_size=pool_size,
        padding=padding,
        dilation_rate=dilation_rate,
        strides=strides,
        in_spatial_dims=in_spatial_dim,
        out_spatial_dims=out_spatial_dim,
    )
    return result, dim
