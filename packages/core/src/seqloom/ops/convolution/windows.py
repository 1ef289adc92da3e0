"""How windows slide along dims, and a tensor as the images that the kernels take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from seqloom.backend import Array, Backend, Scalar, Size
from seqloom.errors import ArgumentError
from seqloom.ops.checks import one_of, one_per_axis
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
        return (self.dim + (2 * (0 if isinstance(self.padding, str) else self.padding) - self.reach)).ceildiv_right(
            self.stride
        )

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
    count = len(dims)
    if isinstance(padding, str):
        padding = one_of("padding", padding.lower(), ("valid", "same"))
    settings: list[list[Any]] = [
        [n.dimension if isinstance(n, Dim) else n for n in one_per_axis("the window size", sizes, count)],
        one_per_axis("strides", strides or 1, count),
        one_per_axis("dilation_rate", dilations or 1, count),
        one_per_axis("padding", padding, count),
    ]
    if not 1 <= count <= 3 or any(n < 1 for numbers in settings[:3] for n in numbers):
        raise ArgumentError(f"{calling_op()} needs one to three spatial dims, and sizes and strides from 1 up.")
    return [Window(*fields) for fields in zip(as_dims(dims), *settings, strict=True)]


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
    ):
        spatial = [window.dim for window in windows]
        self.source, self.backend = source, source.backend
        self.out_dims = [result_dim(given[i] if given else None, window.out_dim()) for i, window in enumerate(windows)]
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


def hide_padding(source: Tensor, op: str, windows: list[Window], use_mask: bool | None, value: Scalar) -> Tensor:
    """Fill the padding along the dims where a real output's window can reach it."""
    if not is_masked(op, use_mask):
        return source
    reached = [w.dim for w in windows if (w.reach if w.padding == "same" else w.padding not in ("valid", 0))]
    return fill_padding(source, reached, value)
