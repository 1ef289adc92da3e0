"""One step's sizes of a dim, and the arrays that are computed from them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from seqloom.backend import Array, Backend, Shape, Size
from seqloom.backend.numpy_backend import NumpyBackend
from seqloom.errors import DimError
from seqloom.tensor import algebra
from seqloom.tensor.axes import axis_of, calling_op, permute

if TYPE_CHECKING:
    from seqloom.tensor.dim import Dim
    from seqloom.tensor.packing import Packing

HOST = NumpyBackend()


class Lengths:
    """The sizes of a dim and its padded width. It never changes: a dim whose sizes do gets a new one.

    If the sizes are known, ``values`` is a NumPy array and everything is computed on the host. Under a tracer it is the
    tracer's array, and the same code computes with that backend. ``computer`` is the backend to use in either case.
    """

    def __init__(
        self,
        dims: tuple[Dim, ...],
        values: Array,
        backend: Backend,
        *,
        width: Size | None = None,
        source: object = None,
        has_capacity: bool = False,
    ) -> None:
        self.dims, self.values, self.backend = dims, values, backend
        self.source = source
        """What the sizes came from. The dim compares it with what it has now."""
        self.has_capacity = has_capacity
        self.known = isinstance(values, np.ndarray)
        self.computer = HOST if self.known else backend
        self.scope = None if self.known else backend.scope()
        self.longest = int(values.max(initial=0)) if self.known else None
        self.shortest = int(values.min()) if self.known and values.size else self.longest
        self._width = self.longest if width is None else width
        self.padded = (bool(dims) or has_capacity) and not (self.known and self.shortest == self._width)
        """False if there is certainly no padding."""
        self.packings: dict[Dim, Packing] = {}
        self._cache: dict[Hashable, Any] = {}

    @classmethod
    def read(cls, dims: tuple[Dim, ...], raw: Array, backend: Backend, **options: Any) -> Lengths:
        """From an array of sizes. This is the one place where core reads values."""
        known = backend.host_values(raw)
        return cls(dims, backend.cast(raw, "int32") if known is None else known.astype("int32"), backend, **options)

    @classmethod
    def uniform(cls, size: Size, backend: Backend, **options: Any) -> Lengths:
        """One size for all."""
        values = np.array(size, "int32") if isinstance(size, int) else backend.full((), size, "int32", "cpu")
        return cls((), values, backend, **{"width": size, **options})

    @classmethod
    def derive(cls, expression: algebra.Sum, parts: dict[Dim, Lengths]) -> Lengths:
        """Evaluate an expression, given the lengths of its dynamic dims."""
        sources = tuple(parts.values())
        dims = tuple(dict.fromkeys(dim for part in sources for dim in part.dims))
        lead = next((part for part in sources if not part.known), sources[0])
        computer = lead.computer

        def sizes_of(dim: Dim) -> Array:
            if dim not in parts:
                return dim.dimension
            part = parts[dim]
            values = part.values if part.computer is computer else computer.from_numpy(part.values)
            return permute(computer, values, part.dims, dims)

        values = algebra.evaluate(expression, sizes_of, functools.partial(computer.binary, "maximum"))
        # The width follows from the widths, as that of an op's result does. Where several ragged dims meet, their
        # longest sequences need not be the same one, and the true maximum is tighter.
        uneven = any(falling for dim, falling in algebra.atoms(expression) if dim in parts and parts[dim].dims)
        width = None
        if not uneven and not (lead.known and sum(bool(part.dims) for part in sources) > 1):
            width = algebra.evaluate(expression, lambda dim: dim.width, lead.backend.larger_size)
        values = np.asarray(values, "int32") if lead.known else values
        has_capacity = any(part.has_capacity for part in sources)
        return cls(dims, values, lead.backend, width=width, source=sources, has_capacity=has_capacity)

    @property
    def width(self) -> Size:
        """The size of the padded axis."""
        if self._width is not None:
            return self._width
        return self.memo("width", self.backend, self._traced_maximum)

    @functools.cached_property
    def total(self) -> int:
        """The sum of sizes that are known."""
        return int(self.values.sum())

    @functools.cached_property
    def padding(self) -> int:
        """The number of padded positions, for sizes that are known."""
        return int(self.values.size * self.width - self.total)

    def _traced_maximum(self) -> Size:
        longest = self.backend.reduce("max", self.values, range(len(self.dims))) if self.dims else self.values
        return self.backend.as_size(self.backend.binary("maximum", longest, 0))

    def fits(self, width: Size) -> bool:
        """Whether an axis of that width can hold these sizes, as far as that is known."""
        ragged = self.dims or self.has_capacity
        return not (ragged and self.longest is not None and isinstance(width, int) and width < self.longest)

    def at_width(self, width: Size, dim: Dim) -> Lengths:
        """These sizes of ``dim`` for an array with that padded width."""
        own = self._width
        if own is not None and (type(own) is not int or type(width) is not int or width == own):
            return self
        if not self.fits(width):
            raise DimError(
                f"{calling_op()} got an array with {width} positions for {dim}, whose longest sequence has "
                f"{self.longest}. Do the sizes belong to another batch, or to the dim before a subsampling?"
            )
        if not self.dims and not self.has_capacity:
            return Lengths.uniform(width, self.backend, source=self.source)
        options = {"width": width, "source": self.source, "has_capacity": self.has_capacity}
        return Lengths(self.dims, self.values, self.backend, **options)

    def require_count(self, dim: Dim, axis: int, count: Size) -> None:
        """Raise unless these sizes of ``dim`` have ``count`` entries along one of their axes, as an array has."""
        if self.known and type(count) is int and count != self.values.shape[axis]:
            raise DimError(
                f"{calling_op()} got an array with {count} entries for {self.dims[axis]}, but {dim} has sizes for "
                f"{self.values.shape[axis]}. Do the sizes belong to another batch?"
            )

    def memo(self, key: Hashable, backend: Backend, build: Callable[[], Any]) -> Any:
        """``build()``, computed once for these sizes in the backend's current scope."""
        key = (key, backend, backend.scope())
        if key not in self._cache:
            self._cache[key] = build()
        return self._cache[key]

    def array(self, key: Hashable, backend: Backend, device: str | None, build: Callable[[], Array]) -> Array:
        """What ``build`` computes with ``computer``, as a cached array of that backend and device."""
        key = (key, backend, backend.scope(), device)
        result = self._cache.get(key)
        if result is None:
            move = backend.from_numpy if self.known else backend.to_device
            result = self._cache[key] = move(np.asarray(build()) if self.known else build(), device)
        return result

    def sizes(self, backend: Backend, device: str | None) -> Array:
        """The int32 sizes, with the axes ``dims``."""
        return self.array("sizes", backend, device, lambda: self.values)

    def real_positions(self, at_least: int = 0) -> Array:
        """A bool array of ``computer`` with the axes ``[*dims, width]``, which is true before each sequence's end."""
        computer, values = self.computer, self.values
        limits = computer.binary("maximum", values, at_least) if at_least else values
        positions = computer.arange(self.width, "int32", computer.device(values))
        return computer.binary("less", positions, computer.expand_axes(limits, [len(self.dims)]))

    def mask(
        self, dim: Dim, axes: tuple[Dim, ...], backend: Backend, device: str | None, *, at_least: int = 0
    ) -> Array:
        """``real_positions`` of ``dim``, ready to broadcast against an array with these axes."""

        def arranged() -> Array:
            plain = self.array(("mask", at_least), backend, device, functools.partial(self.real_positions, at_least))
            return permute(backend, plain, (*self.dims, dim), axes)

        return self.memo((dim, axes, at_least, device), backend, arranged)

    def mask_for(self, dim: Dim, axes: tuple[Dim, ...], raw: Array, backend: Backend) -> Array | None:
        """``mask`` for an array that has these sizes' dims, checked against its shape. None if it has no padding.

        Every masked op comes here, so the verdict for a shape is kept too, and found with one lookup.
        """
        shape, device = backend.shape(raw), backend.device(raw)
        key = (dim, axes, shape, backend, backend.scope(), device)
        try:
            return self._cache[key]
        except KeyError:
            mask = self._cache[key] = self._checked_mask(dim, axes, shape, backend, device)
        except TypeError:  # Symbolic sizes cannot be hashed.
            mask = self._checked_mask(dim, axes, shape, backend, device)
        return mask

    def _checked_mask(
        self, dim: Dim, axes: tuple[Dim, ...], shape: Shape, backend: Backend, device: str
    ) -> Array | None:
        lengths = self.at_width(shape[axis_of(axes, dim)], dim)
        if not lengths.padded:
            return None
        for axis, size_dim in enumerate(self.dims):
            self.require_count(dim, axis, shape[axes.index(size_dim)])
        return lengths.mask(dim, axes, backend, device)

    def divisor(self, axes: tuple[Dim, ...], dtype: str, backend: Backend, device: str | None) -> Array:
        """The sizes as floats, but at least 1, ready to broadcast against an array with these axes."""
        # Not by ``memo``, whose closure would be a noticeable part of a small mean.
        key = (axes, dtype, backend, backend.scope(), device)
        counts = self._cache.get(key)
        if counts is None:
            counts = backend.cast(backend.binary("maximum", self.sizes(backend, device), 1), dtype)
            counts = self._cache[key] = permute(backend, counts, self.dims, axes)
        return counts
