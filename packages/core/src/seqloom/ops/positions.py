"""Encodings of absolute and relative positions. Their first half is sines, and their second cosines."""

import math
from collections.abc import Sequence

import numpy as np

from seqloom.backend import Array, Backend, Size
from seqloom.errors import DimError
from seqloom.ops.creation import placement
from seqloom.ops.joining import concat
from seqloom.ops.slicing import split
from seqloom.ops.support import dim_of_width, fit_width
from seqloom.tensor import Dim, Layout, Tensor, align, arrange, cast, convert_to_tensor, single_step_dim, wrap
from seqloom.tensor.axes import calling_op
from seqloom.tensor.defaults import get_default_float_dtype


def _sinusoids(positions: Tensor, feat_dim: Dim, log_step: float, dtype: str | None) -> Tensor:
    """Frequency m is ``exp(-m * log_step)``. An odd size ends with a zero."""
    dtype, backend = dtype or get_default_float_dtype(), positions.backend
    precision = "float64" if dtype == "float64" else "float32"
    layout, (raw,) = align(cast(positions, precision))
    frequencies = np.exp(np.arange(feat_dim.width // 2) * -log_step).astype(precision)
    last = len(layout.axes)
    angles = backend.binary("mul", backend.expand_axes(raw, [last]), backend.from_numpy(frequencies, positions.device))
    raw = backend.concat([backend.unary("sin", angles), backend.unary("cos", angles)], last)
    raw = backend.cast(fit_width(backend, raw, last, feat_dim.width), dtype)
    return wrap(raw, Layout((*layout.dims, feat_dim), (*layout.axes, feat_dim), feat_dim))


def sinusoidal_encoding(indices: Tensor, *, feat_dim: Dim, base: float = 1e4, dtype: str | None = None) -> Tensor:
    """Encode any positions, with frequencies that fall from 1 to ``1 / base``. ``feat_dim`` comes last."""
    return _sinusoids(indices, feat_dim, math.log(base) / max(feat_dim.width // 2 - 1, 1), dtype)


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


def rotate_by_position(sources: Sequence[Tensor], positions: Tensor, feat_dim: Dim) -> list[Tensor]:
    """Rotate each pair m of neighbouring features by the angle ``position * 1e4 ** (-2 * m / feat_dim)``.

    The results hold all first components and then all second ones, which a dot product of two of them cannot tell.
    """
    if feat_dim.width % 2:
        raise DimError(f"{calling_op()} rotates pairs of features, but {feat_dim} has an odd size.")
    pairs = feat_dim // 2
    sinusoids = _sinusoids(positions, feat_dim, 2 * math.log(1e4) / feat_dim.width, sources[0].dtype)
    sin, cos = split(sinusoids, axis=feat_dim, out_dims=[pairs, pairs])

    def rotate(source: Tensor) -> Tensor:
        layout, (raw,) = align(source)
        place, halved = layout.axis_of(feat_dim), layout.replace(feat_dim, pairs)
        a, b = (wrap(source.backend.slice(raw, place, first, feat_dim.width, 2), halved) for first in (0, 1))
        return concat((a * cos - b * sin, pairs), (a * sin + b * cos, pairs), out_dim=feat_dim)[0]

    return [rotate(source) for source in sources]


def relative_positions(
    queries: Dim, keys: Dim, query_offset: int | Tensor | None, backend: Backend, device: str | None
) -> tuple[Tensor, Dim]:
    """Every distance key minus query in rising order, and their dim. A single step is the last of the keys."""
    if queries == single_step_dim:
        if isinstance(query_offset, Tensor) or query_offset:
            raise DimError("a single step is at the last key, so it takes no query_offset.")
        lengths = keys.current_lengths()
        positions = wrap(backend.arange(keys.width, "int32", device), Layout.padded((keys,)))
        return positions + 1 - wrap(lengths.sizes(backend, device), Layout.padded(lengths.dims)), keys
    width = backend.larger_size(queries.width + keys.width - 1, 0)
    static = queries.is_static() and keys.is_static()
    dim = Dim(width, name="distance") if static else dim_of_width(width, backend, "distance")
    distances = wrap(backend.arange(width, "int32", device) + (1 - queries.width), Layout.padded((dim,)))
    return distances if query_offset is None else distances - query_offset, dim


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
        return _sinusoids(distances, feat_dim, 2 * math.log(1e4) / feat_dim.width, dtype), dim

    lengths = query_spatial_dim.lengths()
    if lengths is None or key_value_spatial_dim != query_spatial_dim or isinstance(query_offset, Tensor):
        return encode()
    # Every layer of an encoder asks for the same one.
    key = ("relative", feat_dim, query_offset, dtype or get_default_float_dtype(), device)
    encoding, dim = lengths.memo(key, backend, encode)
    return encoding.copy(), dim


def distances_to_keys(scores: Tensor, *, queries: Dim, distances: Dim, keys: Dim) -> Tensor:
    """Turn scores over ``(queries, distances)``, in the order of ``relative_positions``, into ``(queries, keys)``."""
    layout, backend = scores.layout.unpacked().with_last([queries, distances]), scores.backend
    return wrap(shift_rows(backend, arrange(scores, layout.axes), keys.width), layout.replace(distances, keys))


def shift_rows(backend: Backend, raw: Array, keys: Size) -> Array:
    """``distances_to_keys`` for an array ``[..., queries, distances]``."""
    *outer, rows, width = backend.shape(raw)
    # Row i starts at distance -i, which is rows - 1 - i entries in. Reading the flat array in rows that are one
    # shorter moves each to its place, and copies nothing.
    if not isinstance(rows, int) or rows < 2:
        raw, width = backend.pad(raw, len(outer) + 1, 0, 2), width + 2
    start, stride = backend.larger_size(rows - 1, 0), backend.larger_size(width - 1, keys)
    flat = backend.slice(backend.reshape(raw, (*outer, rows * width)), len(outer), start, start + rows * stride)
    return backend.slice(backend.reshape(flat, (*outer, rows, stride)), len(outer) + 1, 0, keys)
