"""How a tensor's dims map to the axes of its array."""

from __future__ import annotations

from collections.abc import Sequence

from seqloom.backend import Size
from seqloom.errors import DimError
from seqloom.tensor.axes import axis_of, calling_op, show_dims
from seqloom.tensor.dim import Dim
from seqloom.tensor.packing import Packing


class Layout:
    """Everything about a tensor but its values. It never changes, so element-wise results share their input's.

    An op gets one from ``align``, asks it where its dims are stored, and derives the layout of its result from it.
    """

    __slots__ = ("_distinct", "axes", "dims", "feature_dim", "packing", "sparse_dim")

    dims: tuple[Dim, ...]
    """The dims in the order that users see."""
    axes: tuple[Dim, ...]
    """A dim for each axis of the stored array."""
    feature_dim: Dim | None
    """As in ``Tensor``."""
    sparse_dim: Dim | None
    """As in ``Tensor``."""
    packing: Packing | None
    """None, unless the padding is left out and the first of the ``axes`` stands for a batch and a time dim.

    Only whether it is None is public: the object itself may change in any release.
    """

    def __init__(
        self,
        dims: tuple[Dim, ...],
        axes: tuple[Dim, ...],
        feature_dim: Dim | None = None,
        sparse_dim: Dim | None = None,
    ) -> None:
        self.dims, self.axes = dims, axes
        self.feature_dim, self.sparse_dim = feature_dim, sparse_dim
        self.packing = axes[0] if len(axes) < len(dims) else None  # type: ignore[assignment]
        self._distinct = False

    def _has_a_dim_twice(self) -> bool:
        """Afterwards ``_distinct`` is true if not, which spares hot paths this call."""
        self._distinct = len(set(self.axes)) == len(self.axes)
        return not self._distinct

    @classmethod
    def padded(cls, dims: tuple[Dim, ...], feature_dim: Dim | None = None, sparse_dim: Dim | None = None) -> Layout:
        """The layout of an ordinary array with these dims."""
        return cls(dims, dims, feature_dim, sparse_dim)

    def axis_of(self, dim: Dim) -> int:
        """The axis that stores ``dim``."""
        axes = self.axes
        return axes.index(dim) if axes.count(dim) == 1 else axis_of(axes, dim)

    def axes_of(self, dims: Sequence[Dim]) -> list[int]:
        """The axes that store ``dims``."""
        return [self.axis_of(dim) for dim in dims]

    def shape(self) -> list[Size]:
        """The shape of the stored array."""
        return [dim.width for dim in self.axes]

    def ragged(self) -> list[Dim]:
        """The dims along which the tensor can have padding."""
        ragged = []
        for dim in self.dims:  # Nearly every op asks, so this avoids a comprehension, and a call for a plain dim.
            if (dim._dimension is None or dim._capacity is not None) and dim.need_masking():
                ragged.append(dim)
        return ragged

    def stored_as(self, axes: tuple[Dim, ...]) -> Layout:
        """The same dims in another storage order."""
        return Layout(self.dims, axes, self.feature_dim, self.sparse_dim)

    def unpacked(self) -> Layout:
        """The layout after undoing any packing."""
        return self if self.packing is None else self.stored_as((*self.packing._parts(), *self.axes[1:]))

    def with_roles(self, feature_dim: Dim | None, sparse_dim: Dim | None) -> Layout:
        """The same dims with another feature dim and sparse dim."""
        return Layout(self.dims, self.axes, feature_dim, sparse_dim)

    def dense(self) -> Layout:
        """The same without a sparse dim."""
        return self if self.sparse_dim is None else Layout(self.dims, self.axes, self.feature_dim)

    def replace(self, old: Dim, *new: Dim) -> Layout:
        """Put any number of dims in the place of ``old``, which is not packed. The last of them inherits its role."""
        dims, axes = self.dims, self.axes
        i = dims.index(old) if dims.count(old) == 1 else axis_of(dims, old)
        new_dims = new_axes = dims[:i] + new + dims[i + 1 :]
        if axes != dims:
            i = axis_of(axes, old)
            new_axes = axes[:i] + new + axes[i + 1 :]
        feature_dim = self.feature_dim
        if feature_dim is not None and feature_dim not in new_dims:
            feature_dim = new[-1] if new else None
        return Layout(new_dims, new_axes, feature_dim, self.sparse_dim)

    def without(self, dims: Sequence[Dim]) -> Layout:
        """Remove dims that are not packed."""
        layout = self
        for dim in dims:
            layout = layout.replace(dim)
        return layout

    def with_last(self, dims: Sequence[Dim]) -> Layout:
        """The same dims, stored so that ``dims``, which are not packed, come last and in that order."""
        if not dims or (self.axes[-len(dims) :] == dims and self.axes.count(dims[-1]) == 1):
            return self
        moved = self.axes_of(dims)
        order = [axis for axis in range(len(self.axes)) if axis not in moved] + moved
        axes = tuple(self.axes[axis] for axis in order)
        if axes == self.axes and order != sorted(order):  # Equal dims would change places, which no layout can show.
            raise DimError(
                f"{calling_op()} cannot work on the first of two equal dims in {show_dims(self.dims)}. Move it to the "
                "end with copy_transpose, or give it another Dim with sl.replace_dim."
            )
        return self.stored_as(axes)
