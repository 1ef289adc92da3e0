"""Encodings of absolute and relative positions. Their first half is sines, and their second cosines."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from seqloom.backend import Backend
from seqloom.errors import ArgumentError, DimError
from seqloom.ops.creation import placement
from seqloom.ops.diagnosis import explained
from seqloom.ops.support import dim_of_width
from seqloom.tensor import Dim, Layout, Tensor, align, arrange, cast, convert_to_tensor, single_step_dim, wrap
from seqloom.tensor.axes import calling_op
from seqloom.tensor.defaults import get_default_float_dtype


def _sinusoids(positions: Tensor, feat_dim: Dim, frequencies: NDArray[np.float64], dtype: str | None) -> Tensor:
    """An odd size ends with a zero."""
    dtype, backend = dtype or get_default_float_dtype(), positions.backend
    precision = "float64" if dtype == "float64" else "float32"
    layout, (raw,) = align(cast(positions, precision))
    last, speeds = len(layout.axes), backend.from_numpy(frequencies.astype(precision), positions.device)
    angles = backend.binary("mul", backend.expand_axes(raw, [last]) if last else raw, speeds)
    raw = backend.concat([backend.unary("sin", angles), backend.unary("cos", angles)], last)
    raw = backend.pad(raw, last, 0, 1) if feat_dim.width % 2 else raw
    return cast(wrap(raw, Layout((*layout.dims, feat_dim), (*layout.axes, feat_dim), feat_dim)), dtype)


def _falling(size: int, base: float, steps: float) -> NDArray[np.float64]:
    """The frequencies of ``size`` features. They start at 1, and fall to ``1 / base`` in that many steps."""
    if base <= 0:
        raise ArgumentError(f"{calling_op()} needs a base above 0, but got {base}.")
    return np.exp(np.arange(size // 2, dtype=np.float64) * (-math.log(base) / steps))


def rotary_frequencies(size: int, base: float = 1e4) -> NDArray[np.float64]:
    """``base ** (-2 * m / size)`` for each pair m of ``size`` features."""
    return _falling(size, base, size / 2)


@explained
def sinusoidal_encoding(indices: Tensor, *, feat_dim: Dim, base: float = 1e4, dtype: str | None = None) -> Tensor:
    """Encode any positions, with frequencies that fall from 1 to ``1 / base``. ``feat_dim`` comes last."""
    return _sinusoids(indices, feat_dim, _falling(feat_dim.width, base, max(feat_dim.width // 2 - 1, 1)), dtype)


@explained
def sinusoidal_positional_encoding(
    *,
    spatial_dim: Dim,
    feat_dim: Dim,
    offset: int | Tensor | None = None,
    base: float = 1e4,
    dtype: str | None = None,
    device: str | None = None,
) -> Tensor:
    """``sinusoidal_encoding`` of ``offset + 0, 1, ...`` over ``spatial_dim``, or for a single step of ``offset``."""
    backend, device = placement(device, None)
    if spatial_dim == single_step_dim:
        if offset is None:
            raise DimError("sinusoidal_positional_encoding needs the offset of a single step.")
        positions = convert_to_tensor(offset, device=device).to_device(device)
    else:
        positions = wrap(backend.arange(spatial_dim.width, "int32", device), Layout.padded((spatial_dim,)))
        if offset is not None:
            positions = positions + (offset.to_device(device) if isinstance(offset, Tensor) else offset)
    return sinusoidal_encoding(positions, feat_dim=feat_dim, base=base, dtype=dtype)


def rotate_by_position(
    sources: Sequence[Tensor], positions: Tensor, feat_dim: Dim, frequencies: NDArray[np.float64] | None = None
) -> list[Tensor]:
    """Rotate each pair of neighbouring features by the position times its frequency, by default a rotary one.

    The results hold all first components and then all second ones, which a dot product of two of them cannot tell.
    """
    size, backend = feat_dim.width, positions.backend
    if size % 2:
        raise DimError(f"{calling_op()} rotates pairs of features, but {feat_dim} has an odd size.")
    frequencies = rotary_frequencies(size) if frequencies is None else frequencies
    sinusoids, op = _sinusoids(positions, feat_dim, frequencies, sources[0].dtype), backend.binary

    def rotate(source: Tensor) -> Tensor:
        layout, (raw, waves) = align(source, sinusoids)
        place = layout.axis_of(feat_dim)
        a, b = backend.slice(raw, place, 0, size, 2), backend.slice(raw, place, 1, size, 2)
        sin, cos = backend.split(waves, [size // 2, size // 2], place)
        halves = [op("sub", op("mul", a, cos), op("mul", b, sin)), op("add", op("mul", a, sin), op("mul", b, cos))]
        return wrap(backend.concat(halves, place), layout)

    return [rotate(source) for source in sources]


def relative_positions(
    queries: Dim, keys: Dim, query_offset: int | Tensor | None, backend: Backend, device: str | None
) -> tuple[Tensor, Dim]:
    """Every distance key minus query in rising order, and their dim. A single step is the last of the keys."""
    if queries == single_step_dim:
        if isinstance(query_offset, Tensor) or query_offset:
            raise DimError("a single step is at the last key, so it takes no query_offset.")
        lengths = keys._current_lengths()
        positions = wrap(backend.arange(keys.width, "int32", device), Layout.padded((keys,)))
        return positions + 1 - wrap(lengths.sizes(backend, device), Layout.padded(lengths.dims)), keys
    width = backend.larger_size(queries.width + keys.width - 1, 0)
    static = queries.is_static() and keys.is_static()
    dim = Dim(width, name="distance") if static else dim_of_width(width, backend, "distance")
    distances = wrap(backend.arange(width, "int32", device) + (1 - queries.width), Layout.padded((dim,)))
    return distances if query_offset is None else distances - query_offset, dim


@explained
def relative_positional_encoding(
    *,
    query_spatial_dim: Dim,
    key_value_spatial_dim: Dim,
    feat_dim: Dim,
    query_offset: int | Tensor = 0,
    dtype: str | None = None,
    device: str | None = None,
) -> tuple[Tensor, Dim]:
    """Sinusoids for every distance key minus query, in rising order: ``[distance, feat_dim]`` and the distance dim."""
    backend, device = placement(device, None)

    def encode() -> tuple[Tensor, Dim]:
        distances, dim = relative_positions(query_spatial_dim, key_value_spatial_dim, query_offset, backend, device)
        return _sinusoids(distances, feat_dim, rotary_frequencies(feat_dim.width), dtype), dim

    lengths = query_spatial_dim._lengths()
    if lengths is None or key_value_spatial_dim != query_spatial_dim or isinstance(query_offset, Tensor):
        return encode()
    # Every layer of an encoder asks for the same one.
    key = ("relative", feat_dim, query_offset, dtype or get_default_float_dtype(), device)
    encoding, dim = lengths.memo(key, backend, encode)
    return encoding.copy(), dim


def distances_to_keys(scores: Tensor, *, queries: Dim, distances: Dim, keys: Dim) -> Tensor:
    """Turn scores over ``(queries, distances)``, in the order of ``relative_positions``, into ``(queries, keys)``."""
    layout, backend = scores.layout.unpacked().with_last([queries, distances]), scores.backend
    return wrap(backend.shift_rows(arrange(scores, layout.axes), keys.width), layout.replace(distances, keys))
