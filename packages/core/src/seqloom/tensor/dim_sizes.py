"""How a dim gets its sizes in each step, and hands them out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, cast

from seqloom import tensor as tensors  # Sizes are tensors, and tensors have dims: look these names up late.
from seqloom.backend import Array, Backend, Size, get_backend
from seqloom.backend.dtypes import INT, KINDS
from seqloom.errors import DimError
from seqloom.tensor import algebra, defaults, zero_padding
from seqloom.tensor.axes import calling_op, unshared
from seqloom.tensor.lengths import Lengths

if TYPE_CHECKING:
    from seqloom.tensor.dim import Dim
    from seqloom.tensor.tensor import Tensor


class DimSizes:
    """A base class of ``Dim``. The sizes are static, assigned, derived, or else the width of a wrapped array."""

    name: str | None
    _dimension: int | None
    _capacity: int | None
    _expression: algebra.Sum | None
    _sizes: Tensor | None
    _last_lengths: Lengths | None
    _early_width: Size | None
    """The width of an array that was wrapped before there were sizes that fit it."""
    _filled_from: Dim | None

    def _operands(self) -> list[Dim]:
        return [dim for dim, _ in algebra.atoms(self._expression or ())]

    # For ops

    def _lengths(self) -> Lengths | None:
        """The current sizes. None for a static dim without spare capacity, and for a dim that has none yet."""
        lengths, sizes = self._last_lengths, self._sizes
        if sizes is not None and sizes.storage is not None:
            # Assigning an array always gives a tensor a new layout, even if it is the same array with other values.
            if lengths is None or lengths.source is not sizes.layout:
                lengths = self._last_lengths = self._read_lengths(sizes)
        elif self._dimension is not None:
            if lengths is None and self._capacity not in (None, self._dimension):
                lengths = Lengths.uniform(self._dimension, get_backend(), width=self._capacity, has_capacity=True)
                self._last_lengths = lengths
        elif self._expression is not None and (parts := self._lengths_of_operands()):
            in_scope = lengths is not None and (lengths.known or lengths.scope == lengths.backend.scope())
            if lengths is None or not in_scope or lengths.source != tuple(parts.values()):
                lengths = self._last_lengths = Lengths.derive(self._expression, parts)
        elif self._early_width is None or self.size_dims:
            return None
        elif lengths is None or lengths.source is not None:
            lengths = self._last_lengths = Lengths.uniform(self._early_width, get_backend())
        return lengths

    def _read_lengths(self, sizes: Tensor) -> Lengths:
        raw, capacity = sizes.raw_tensor, self._capacity
        if KINDS[sizes.dtype] != INT:
            raise DimError(f"the sizes of {self} must be integers, but their dtype is {sizes.dtype}.")
        if sizes.layout.ragged():
            raw = sizes.copy_masked(0).raw_tensor
        options = {"source": sizes.layout, "width": capacity, "has_capacity": capacity is not None}
        lengths = Lengths.read(sizes.dims, raw, sizes.backend, **options)
        if (lengths.shortest or 0) < 0 or (capacity is not None and not lengths.fits(capacity)):
            limit = "must not be negative" if capacity is None else f"must be from 0 to its capacity {capacity}"
            raise DimError(f"the sizes of {self} {limit}, but go from {lengths.shortest} to {lengths.longest}.")
        width, self._early_width = self._early_width, None
        if width is not None and sizes.dims and lengths.fits(width):
            return lengths.at_width(width, cast("Dim", self))
        return lengths

    def _lengths_of_operands(self) -> dict[Dim, Lengths]:
        parts = {}
        for dim in self._operands():
            if dim._dimension is None:
                if (lengths := dim._lengths()) is None:
                    return {}
                parts[dim] = lengths
        return parts

    def _current_lengths(self) -> Lengths:
        """Like ``_lengths``, for a static dim too. It raises if there are none yet."""
        lengths = self._lengths()
        if lengths is not None:
            return lengths
        if self._dimension is not None:
            return Lengths.uniform(self._dimension, get_backend())
        raise DimError(
            f"{calling_op()} needs the sizes of {self}, but it has none yet. Make it with Dim(sizes), or assign "
            "dim.dyn_size_ext."
        )

    @property
    def width(self) -> Size:
        """The size of this dim's axis in a padded array."""
        if self._dimension is not None:
            return self._capacity or self._dimension
        if self._early_width is not None and self._lengths() is None:
            return self._early_width
        return self._current_lengths().width

    def record_width(self, width: Size) -> None:
        """Say how wide this dim's axis is, for an op whose result may be wider than the longest sequence.

        Assigning a ``raw_tensor`` does so too. The sizes may be assigned before or after that.
        """
        lengths = self._lengths()
        if lengths is not None and lengths.source is not None and lengths.fits(width):
            self._last_lengths = lengths.at_width(width, cast("Dim", self))
        else:
            self._early_width, self._last_lengths = width, None

    @property
    def size_dims(self) -> tuple[Dim, ...]:
        """The dims that the sizes run over."""
        if self._sizes is not None:
            return self._sizes.dims
        if self._dimension is not None:
            return ()
        return tuple(dict.fromkeys(dim for operand in self._operands() for dim in operand.size_dims))

    def need_masking(self) -> bool:
        """Whether an axis of this dim can have padding: with sizes per sequence, or with spare capacity."""
        if self._dimension is not None:
            return self._capacity is not None and self._capacity > self._dimension
        if self._capacity is not None:
            return True
        if self._sizes is not None and self._sizes.layout.dims:
            return True
        return self._expression is not None and any(dim.need_masking() for dim in self._operands())

    # For users

    @property
    def dyn_size_ext(self) -> Tensor | None:
        """The sizes of a dynamic dim as a tensor, which may be a template. It can be assigned, and so can its array."""
        derived = self._expression is not None and self._dimension is None
        if derived and (self._sizes is None or self._sizes.storage is None):
            if self._lengths() is not None:
                return self.get_size_tensor()
            if self._sizes is None and self.size_dims:
                self._sizes = tensors.Tensor(f"{self.name}:size", self.size_dims, "int32")
        return self._sizes

    @dyn_size_ext.setter
    def dyn_size_ext(self, sizes: Tensor | None) -> None:
        if sizes is not None and not isinstance(sizes, tensors.Tensor):
            raise DimError(f"the sizes of {self} must be a Tensor. Wrap them with sl.convert_to_tensor(x, dims=[...]).")
        if sizes is not None and self._dimension is not None:
            raise DimError(f"{self} is static, so it cannot get other sizes. Make it with Dim(None).")
        if self._sizes is not None:
            zero_padding.distrust()
        self._sizes, self._last_lengths, self._filled_from = sizes, None, None

    def _fill_from(self, computed: Dim) -> None:
        """Take the sizes of the dim that an op has computed, unless this one has sizes from somewhere else.

        A dim that a model keeps is thus filled again in each step.
        """
        if self.dyn_size is None or self._filled_from == computed:
            self.dyn_size_ext = computed.get_size_tensor().copy()
            self.record_width(computed.width)
            self._filled_from = computed

    @property
    def dyn_size(self) -> Array | None:
        """The raw array of ``dyn_size_ext``."""
        sizes = self.dyn_size_ext
        return None if sizes is None else sizes.raw_tensor

    def get_size_tensor(self, *, device: str | None = None) -> Tensor:
        """The sizes, on the host unless a device is given. For a static dim this is a scalar."""
        if self._sizes is not None and self._sizes.storage is not None:
            return self._sizes.to_device(device)
        lengths = self._current_lengths()
        backend = lengths.backend if self._dimension is None else get_backend()
        return _from_cache(lengths.sizes(backend, device or "cpu"), lengths.dims, backend)

    def get_dyn_size_ext_for_device(self, device: str | None) -> Tensor:
        """The same as ``get_size_tensor``."""
        return self.get_size_tensor(device=device)

    def get_dim_value_tensor(self) -> int | Tensor:
        """The padded width: an int for a static dim, and else a scalar tensor on the host."""
        if self._dimension is not None:
            return int(self.width)
        backend = lengths.backend if (lengths := self._lengths()) else get_backend()
        return tensors.wrap(backend.full((), self.width, "int32", "cpu"), tensors.Layout.padded(()))

    def get_dim_value(self) -> int | Array:
        """The padded width: an int for a static dim, and else a raw scalar array."""
        value = self.get_dim_value_tensor()
        return value if isinstance(value, int) else value.raw_tensor

    def get_mask(
        self, *, dim_order: Sequence[Dim] | None = None, device: str | None = None, like: Tensor | None = None
    ) -> Tensor:
        """True at the real positions, over the sizes' dims and this one, in the order they have in ``dim_order``."""
        lengths, this = self._current_lengths(), cast("Dim", self)
        own = (*lengths.dims, this)
        dims = tuple(dict.fromkeys([*(dim for dim in dim_order or () if dim in own), *own]))
        backend = like.backend if like is not None else lengths.backend if self._dimension is None else get_backend()
        device = device or (defaults.get_default_device() if like is None else like.device)
        return _from_cache(lengths.mask(this, dims, backend, device), dims, backend)

    def reset_eager(self) -> None:
        """Forget the sizes, but keep their template."""
        if self._sizes is not None:
            # The tensor may be the user's or shared with another dim, so it is replaced and not emptied.
            self._sizes = self._sizes.copy_template()
            zero_padding.distrust()
        self._last_lengths = self._early_width = None

    def reset_raw(self, *, only_self: bool = False, include_parents: bool = False) -> None:
        """Like ``reset_eager``, also for the dims that this one derives from if asked."""
        for dim in (self, *(self._operands() if include_parents and not only_self else ())):
            dim.reset_eager()

    def transform_tensors(self, func: Callable[[Tensor], object]) -> None:
        """Call ``func`` on the size tensors, which it may change in place."""
        for dim in (self, *self._operands()):
            if dim._sizes is not None:
                func(dim._sizes)
            dim._last_lengths = dim._early_width = None


def _from_cache(raw: Array, dims: tuple[Dim, ...], backend: Backend) -> Tensor:
    """A cached array as a tensor for users. It is a copy, because they may write to it."""
    return tensors.wrap(unshared(backend, raw), tensors.Layout.padded(dims))
