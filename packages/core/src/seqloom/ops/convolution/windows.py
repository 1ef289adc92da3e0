"""How windows slide along dims, and a tensor as the images that the kernels take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from seqloom.backend import Array, Backend, Scalar, Size
from seqloom.errors import ArgumentError, DimError
from seqloom.ops.checks import one_of, one_per_axis, require_at_least, require_axes
from seqloom.ops.diagnosis import explained
from seqloom.ops.support import fit_width, is_masked, result_dim
from seqloom.switches import get_switches
from seqloom.tensor import Dim, Layout, Tensor, arrange, as_dims, fill_padding, wrap
from seqloom.tensor.axes import calling_op

Padding = str | int | Sequence[int]
Ints = int | Sequence[int]


@dataclass(frozen=True)
class Window:
    """How a window slides along one dim. ``padding`` is "valid", "same" or the number of zeros at each end."""

    dim: Dim
    size: int
    stride: int
    dilation: int
    padding: str | int

    @property
    def reach(self) -> int:
        """How far its last position is from its first."""
        return (self.size - 1) * self.dilation

    def out_dim(self) -> Dim:
        """The dim of its places."""
        if self.padding == "same":
            return self.dim.ceildiv_right(self.stride)
        margin = 0 if isinstance(self.padding, str) else self.padding
        return (self.dim + (2 * margin - self.reach)).ceildiv_right(self.stride)

    def margins(self, backend: Backend) -> tuple[Size, Size]:
        """What to add before and after the padded array. At least one window then fits."""
        width = self.dim.width
        if self.padding != "same":
            before = after = 0 if isinstance(self.padding, str) else self.padding
        elif self.stride == 1 or get_switches().consistent_same_padding:
            before, after = self.reach // 2, self.reach - self.reach // 2
        else:
            total = backend.larger_size(self.reach - (width - 1 - (width - 1) // self.stride * self.stride), 0)
            before, after = total // 2, total - total // 2
        return before, backend.larger_size(after, self.reach + 1 - before - width)


def sliding_windows(
    dims: Sequence[Dim],
    sizes: Dim | int | Sequence[Dim | int],
    strides: Ints | None,
    dilations: Ints | None,
    padding: Padding,
) -> list[Window]:
    """A window for each of ``dims``, from a user's arguments."""
    dims = as_dims(dims)
    if not 1 <= len(dims) <= 3:
        raise ArgumentError(f"{calling_op()} works on one to three spatial dims, but got {len(dims)}.")

    def counts(argument: str, value: Any) -> list[int]:
        numbers: list[Any] = [
            n.dimension or n if isinstance(n, Dim) else n for n in one_per_axis(argument, value, len(dims))
        ]
        for n in numbers:
            require_at_least(argument, n, 1)
        return numbers

    def margin(value: Any) -> str | int:
        if isinstance(value, str):
            return one_of("padding", value.lower(), ("valid", "same"))
        require_at_least("padding", value, 0)
        return int(value)

    settings = (
        counts("the window size", sizes),
        counts("strides", 1 if strides is None else strides),
        counts("dilation_rate", 1 if dilations is None else dilations),
        [margin(value) for value in one_per_axis("padding", padding, len(dims))],
    )
    return [Window(*fields) for fields in zip(dims, *settings, strict=True)]


@explained
def make_conv_out_spatial_dims(
    in_spatial_dims: Sequence[Dim],
    *,
    filter_size: Ints | Sequence[Dim | int],
    padding: Padding,
    strides: Ints = 1,
    dilation_rate: Ints = 1,
    description_prefix: str | None = None,
) -> list[Dim]:
    """The dims that a convolution gives. They are derived dims, named by their formula and not by the prefix."""
    return [
        window.out_dim() for window in sliding_windows(in_spatial_dims, filter_size, strides, dilation_rate, padding)
    ]


class Images:
    """A tensor as the array ``[n, spatial..., channels]`` that the kernels take, and the way back."""

    def __init__(
        self, source: Tensor, windows: Sequence[Window], channels: tuple[Dim, ...], given: Sequence[Dim] | None
    ) -> None:
        spatial = [window.dim for window in windows]
        require_axes("the input", source, *spatial, *channels)
        self.backend = source.backend
        wanted: list[Any] = one_per_axis("out_spatial_dims", given or None, len(windows))
        self.out_dims = [result_dim(dim, window.out_dim()) for dim, window in zip(wanted, windows, strict=True)]
        layout = source.layout.unpacked().with_last([*spatial, *channels])
        self.outer_axes = layout.axes[: -len(spatial) - len(channels)]
        raw = arrange(source, layout.axes)
        shape, cut = self.backend.shape(raw), len(self.outer_axes)
        self.outer_shape, end = shape[:cut], cut + len(spatial)
        self.raw = self.backend.reshape(raw, (math.prod(self.outer_shape), *shape[cut:end], math.prod(shape[end:])))

    def result(self, raw: Array, channels: tuple[Dim, ...], dims: Sequence[Dim], feature_dim: Dim | None) -> Tensor:
        """Wrap a kernel's output. It stays channels-last in storage, and ``dims`` come before the spatial dims."""
        for axis, dim in enumerate(self.out_dims, 1):
            raw = fit_width(self.backend, raw, axis, dim.width)
        inner = (*self.out_dims, *channels)
        raw = self.backend.reshape(raw, (*self.outer_shape, *(dim.width for dim in inner)))
        return wrap(raw, Layout((*dims, *self.out_dims), (*self.outer_axes, *inner), feature_dim))


def require_bias_of(out_dim: Dim, bias: Tensor | None) -> None:
    """Refuse a bias that is not one value for each output channel."""
    if bias is not None and bias.dims != (out_dim,):
        raise DimError(f"{calling_op()} needs a bias with just the dim {out_dim}, but got {bias}.")


def hide_padding(source: Tensor, op: str, windows: list[Window], use_mask: bool | None, value: Scalar) -> Tensor:
    """Fill the padding along the dims where a real output's window can reach it."""
    if not is_masked(op, use_mask):
        return source
    reached = [w.dim for w in windows if (w.reach if w.padding == "same" else w.padding not in ("valid", 0))]
    return fill_padding(source, reached, value)
