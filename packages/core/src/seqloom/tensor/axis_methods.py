"""The questions that a tensor answers about its axes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from seqloom.backend import Array
from seqloom.errors import DimError
from seqloom.tensor.axes import axis_of, calling_op, show_dims
from seqloom.tensor.dim import Dim, as_dims
from seqloom.tensor.layout import Layout
from seqloom.util import NotSpecified

if TYPE_CHECKING:
    from seqloom.tensor.tensor import Tensor


class VerifyOutShapeException(DimError):
    """A tensor does not have the dims that ``verify_out_shape`` was given."""


@dataclass(frozen=True)
class ImplicitSparseDim:
    """For ``verify_out_shape``: the tensor's sparse dim."""

    tag: Dim


@dataclass(frozen=True)
class ImplicitDynSizeDim:
    """For ``verify_out_shape``: a dim that the tensor lacks, but that the sizes of one of its dims run over."""

    tag: Dim


class AxisMethods:
    """A base class of ``Tensor``. Axis numbers are positions in ``dims``."""

    __slots__ = ()

    layout: Layout
    _time_dim: Dim | None = None

    @property
    def dim_tags(self) -> tuple[Dim, ...]:
        """The older name of ``dims``."""
        return self.layout.dims

    @property
    def dims_set(self) -> set[Dim]:
        """The dims, without order."""
        return set(self.layout.dims)

    def remaining_dims(self, remove: Dim | Sequence[Dim] | None = None) -> list[Dim]:
        """The dims apart from ``remove``, all of which must be there."""
        dims = self.layout.dims
        removed = [axis_of(dims, dim) for dim in as_dims(remove or ())]
        return [dim for axis, dim in enumerate(dims) if axis not in removed]

    def get_dyn_size_tags(self) -> list[Dim]:
        """The dims that have a size per sequence."""
        return [dim for dim in self.layout.dims if dim.is_dynamic() and not dim.is_batch_dim()]

    @property
    def batch_shape(self) -> tuple[int | None, ...]:
        """The size of every axis, with None for dynamic ones."""
        return tuple(dim.dimension for dim in self.layout.dims)

    @property
    def batch_ndim(self) -> int:
        """The number of axes."""
        return len(self.layout.dims)

    @property
    def shape(self) -> tuple[int | None, ...]:
        """``batch_shape`` without the batch dim."""
        return tuple(dim.dimension for dim in self.layout.dims if not dim.is_batch_dim())

    @property
    def ndim(self) -> int:
        """The number of axes without the batch dim."""
        return len(self.shape)

    def get_dim(self, axis: int) -> int | Array:
        """The padded width of an axis."""
        return self.layout.dims[axis].get_dim_value()

    @property
    def sparse(self) -> bool:
        """Whether the values are labels."""
        return self.layout.sparse_dim is not None

    @property
    def feature_dim_or_sparse_dim(self) -> Dim | None:
        """The sparse dim, or else the feature dim."""
        return self.layout.sparse_dim or self.layout.feature_dim

    @property
    def dim(self) -> int | None:
        """The size of ``feature_dim_or_sparse_dim``."""
        dim = self.feature_dim_or_sparse_dim
        return None if dim is None else dim.dimension

    @property
    def batch_dim_axis(self) -> int | None:
        """Where the batch dim is."""
        return next((axis for axis, dim in enumerate(self.layout.dims) if dim.is_batch_dim()), None)

    def have_batch_axis(self) -> bool:
        """Whether the batch dim is among the dims."""
        return self.batch_dim_axis is not None

    def get_batch_dim_tag(self) -> Dim:
        """The batch dim."""
        return self.layout.dims[self.get_axis_from_description("B")]

    @property
    def time_dim_axis(self) -> int | None:
        """Where the time dim is: the one declared as such, or else the only one with a size per sequence."""
        dims, dynamic = self.layout.dims, self.get_dyn_size_tags()
        if self._time_dim is not None and self._time_dim in dims:
            return dims.index(self._time_dim)
        return dims.index(dynamic[0]) if len(dynamic) == 1 else None

    def get_time_dim_tag(self) -> Dim:
        """The dim at ``time_dim_axis``."""
        return self.layout.dims[self.get_axis_from_description("T")]

    def get_sequence_lengths(self) -> Array:
        """The raw sizes of the time dim."""
        return self.get_time_dim_tag().get_size_tensor().raw_tensor

    def get_sequence_mask_tensor(self, axis: int | Dim) -> Tensor:
        """The mask of one axis, with its dims in this tensor's order."""
        dims = self.layout.dims
        return dims[self.get_axis_from_description(axis)].get_mask(dim_order=dims, like=cast("Tensor", self))

    def get_sequence_mask_broadcast(self, axis: int | Dim | None = None) -> Array:
        """The raw mask of one axis, by default of time, which broadcasts against ``raw_tensor``."""
        mask = self.get_sequence_mask_tensor(self.get_time_dim_tag() if axis is None else axis)
        return mask.copy_compatible_to_dims_raw(self.layout.dims)

    def get_axis_from_description(self, axis: Dim | int | str, allow_int: Any = NotSpecified) -> int:
        """The position of a dim, of an axis number, or of "B", "T" or "F" for the batch, time or feature dim."""
        dims, feature_dim = self.layout.dims, self.layout.feature_dim
        if isinstance(axis, Dim):
            return axis_of(dims, axis)
        if isinstance(axis, int):
            found = axis % len(dims) if allow_int and -len(dims) <= axis < len(dims) else None
        else:
            feature_axis = None if feature_dim is None else axis_of(dims, feature_dim)
            found = {"b": self.batch_dim_axis, "t": self.time_dim_axis, "f": feature_axis}.get(str(axis).lower())
        if found is None:
            raise DimError(f"{calling_op()} finds no axis {axis!r} among {show_dims(dims)}. Name the axis by its Dim.")
        return found

    def get_axes_from_description(
        self, axes: Dim | int | str | Sequence[Dim | int | str] | None, allow_int: Any = NotSpecified
    ) -> list[int]:
        """``get_axis_from_description`` for any number of axes."""
        several = [axes] if isinstance(axes, Dim | int | str) else axes or []
        return [self.get_axis_from_description(axis, allow_int) for axis in several]

    def verify_out_shape(
        self,
        out_shape: Collection[Dim | ImplicitSparseDim | ImplicitDynSizeDim],
        allow_missing_implicit_dims: bool = False,
    ) -> None:
        """Raise unless ``out_shape`` is the dims plus the implicit ones: the sparse dim, and those that sizes have."""
        dims = self.dims_set
        implicit = {dim for own in dims for dim in own.size_dims} | ({self.layout.sparse_dim} - {None})
        given = {dim if isinstance(dim, Dim) else dim.tag for dim in out_shape}
        missing = (dims if allow_missing_implicit_dims else dims | implicit) - given
        if missing or given - dims - implicit:
            raise VerifyOutShapeException(f"{self} was expected to have the dims {show_dims(sorted(given, key=str))}.")
