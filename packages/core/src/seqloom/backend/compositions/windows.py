"""Convolution and pooling, from one shifted view of the input per position in the window."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from seqloom.backend.primitives import Array, Size

if TYPE_CHECKING:
    from seqloom.backend.kernels import Backend


def taps(
    backend: Backend, x: Array, sizes: Sequence[int], strides: Sequence[int], dilations: Sequence[int]
) -> Iterator[Array]:
    """For each position in the window, in row-major order, what ``x [n, spatial..., c]`` has there in every window."""
    widths = backend.shape(x)[1:-1]
    for position in itertools.product(*map(range, sizes)):
        view = x
        for i, offset in enumerate(position):
            stop = widths[i] - (sizes[i] - 1 - offset) * dilations[i]
            view = backend.slice(view, i + 1, offset * dilations[i], stop, strides[i])
        yield view


def conv(
    backend: Backend,
    x: Array,
    weight: Array,
    bias: Array | None,
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: Sequence[tuple[Size, Size]],
    groups: int,
) -> Array:
    """See ``Backend.conv``."""
    for axis, (before, after) in enumerate(padding, 1):
        x = backend.pad(x, axis, before, after)
    channels, group_inputs, *sizes = backend.shape(weight)
    views = list(taps(backend, x, sizes, strides, dilations))
    positions = backend.shape(views[0])[:-1]
    rows, inputs = math.prod(positions), group_inputs * len(views)
    patches = backend.concat([backend.expand_axes(view, [len(positions) + 1]) for view in views], len(positions) + 1)
    if groups == 1:
        filters = backend.transpose(backend.reshape(weight, (channels, inputs)), (1, 0))
        y = backend.linear(backend.reshape(patches, (rows, inputs)), filters, bias)
        return backend.reshape(y, (*positions, channels))
    patches = backend.transpose(backend.reshape(patches, (rows, groups, inputs)), (1, 0, 2))
    filters = backend.transpose(backend.reshape(weight, (groups, channels // groups, inputs)), (0, 2, 1))
    y = backend.reshape(backend.transpose(backend.matmul(patches, filters), (1, 0, 2)), (*positions, channels))
    return y if bias is None else backend.binary("add", y, backend.cast(bias, backend.dtype(y)))


def transposed_conv(backend: Backend, x: Array, weight: Array, strides: Sequence[int]) -> Array:
    """See ``Backend.transposed_conv``. It is a convolution with the mirrored filter, over frames moved apart."""
    sizes = backend.shape(weight)[2:]
    for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True), 1):
        shape = backend.shape(x)
        x = backend.pad(backend.expand_axes(x, [axis + 1]), axis + 1, 0, stride - 1)
        x = backend.reshape(x, (*shape[:axis], shape[axis] * stride, *shape[axis + 1 :]))
        x = backend.slice(x, axis, 0, (shape[axis] - 1) * stride + 1)
        weight = backend.take(weight, size - 1 - backend.arange(size, "int32", backend.device(weight)), axis + 1)
    weight, ones = backend.transpose(weight, [1, 0, *range(2, len(sizes) + 2)]), [1] * len(sizes)
    padding = [(size - 1, size - 1) for size in sizes]
    return backend.conv(x, weight, None, strides=ones, dilations=ones, padding=padding, groups=1)


def max_pool(
    backend: Backend, x: Array, sizes: Sequence[int], strides: Sequence[int], dilations: Sequence[int]
) -> Array:
    """See ``Backend.max_pool``."""
    return functools.reduce(functools.partial(backend.binary, "maximum"), taps(backend, x, sizes, strides, dilations))
