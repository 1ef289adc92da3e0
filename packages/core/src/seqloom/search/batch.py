"""The sequences of a search, numbered in one row whatever dims they came in."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from seqloom.backend import Array
from seqloom.errors import ArgumentError, DimError, NotTraceableError
from seqloom.nn.arguments import require_input
from seqloom.ops.checks import feature_dim_of, require_integers
from seqloom.ops.creation import placement
from seqloom.ops.nested import gather_nested
from seqloom.ops.support import broadcast
from seqloom.search.arguments import require_frames
from seqloom.tensor import Dim, Layout, Tensor, arrange, as_dims, fill_padding, wrap
from seqloom.tensor.axes import permute, show_dims
from seqloom.tensor.lengths import HOST
from seqloom.util import map_structure

T = TypeVar("T")
Ints = NDArray[Any]
Floats = NDArray[Any]


class Batch:
    """Reads what differs from sequence to sequence onto the host. Results go where ``like`` is."""

    def __init__(self, dims: Sequence[Dim], like: Tensor | None = None) -> None:
        self.backend, self.device = placement(None, like)
        if self.backend.is_tracing():
            raise NotTraceableError(
                "a search decides by values what to compute next, so it cannot be traced, compiled or exported. Do "
                "that to the model, and search with it eagerly."
            )
        self.dims, self.like = as_dims(dims), like
        if len(set(self.dims)) < len(self.dims):
            raise DimError(f"a search cannot have a dim twice in its batch, but got {show_dims(self.dims)}.")
        for dim in self.dims:
            if dim.need_masking():
                raise DimError(f"a search cannot have {dim} as a batch dim, because it has padding.")
        self.shape = [int(dim.width) for dim in self.dims]
        self.size = math.prod(self.shape)

    @classmethod
    def of_frames(cls, frames: Tensor, spatial_dim: Dim) -> "Batch":
        """The batch of ``{..., spatial_dim, feature dim}``."""
        require_input(frames)
        require_frames(frames, spatial_dim, features := feature_dim_of(frames))
        return cls(frames.remaining_dims([spatial_dim, features]), frames)

    def flatten(self, name: str, tensor: Tensor, inner: Sequence[Dim] = ()) -> Array:
        """A tensor's array as ``[sequences, *inner]``. It is repeated along the batch dims that it lacks."""
        axes, backend = (*self.dims, *inner), tensor.backend
        if not set(tensor.dims) <= set(axes):
            raise DimError(f"{name} has the dims {show_dims(tensor.dims)}, but may have only {show_dims(axes)}.")
        raw = broadcast(backend, arrange(tensor, axes), axes, tensor.dims)
        return backend.reshape(raw, (self.size, *backend.shape(raw)[len(self.dims) :]))

    def integers(self, name: str, value: int | Tensor) -> Ints:
        """One number from 0 up for each sequence."""
        if isinstance(value, Tensor):
            require_integers(name, value)
            values = value.backend.to_numpy(self.flatten(name, value)).astype("int64")
        elif isinstance(value, int | np.integer) and abs(int(value)) < 2**63:
            values = np.full(self.size, value, "int64")
        else:
            raise ArgumentError(
                f"{name} must be an integer below 2**63, or a tensor with one for each sequence, but is {value!r}."
            )
        if (values < 0).any():
            raise ArgumentError(f"{name} must not be negative, but is {values.min()}.")
        return values

    def lengths(self, dim: Dim) -> Ints:
        """The size of ``dim`` in each sequence."""
        lengths = dim._current_lengths()
        if not set(lengths.dims) <= set(self.dims):
            raise DimError(f"the sizes of {dim} run over other dims than the batch's {show_dims(self.dims)}.")
        return np.broadcast_to(permute(HOST, lengths.values, lengths.dims, self.dims), self.shape).ravel()

    def select(self, context: T, sequences: Ints, dim: Dim, like: Tensor | None) -> T:
        """Put ``dim``, which lists some sequences, in the place of the batch dims of a nested structure."""
        places = np.unravel_index(sequences, self.shape) if self.dims else ()
        for old, indices in zip(self.dims, places, strict=True):
            context = pick(context, indices, (dim,), old, like)
        return with_zero_padding(context)


def from_host(values: NDArray[Any], dims: tuple[Dim, ...], sparse_dim: Dim | None, like: Tensor | None) -> Tensor:
    """A NumPy array as a tensor where ``like`` is."""
    backend, device = placement(None, like)
    return wrap(backend.from_numpy(values, device), Layout.padded(dims, None, sparse_dim))


def pick(structure: T, indices: Ints, dims: tuple[Dim, ...], axis: Dim, like: Tensor | None) -> T:
    """Gather along ``axis`` in a nested structure. The indices have ``dims``, of which the last takes its place."""
    return gather_nested(structure, indices=from_host(indices, dims, axis, like), dim_map={axis: dims[-1]})


def with_zero_padding(structure: T) -> T:
    """Attention zeroes the padding of its keys and values in every step, unless that has been done once for all."""
    return map_structure(lambda x: fill_padding(x, x.layout.ragged(), 0) if isinstance(x, Tensor) else x, structure)
