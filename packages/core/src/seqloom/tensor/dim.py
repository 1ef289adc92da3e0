"""Dims: the named axes of tensors.

A dim keeps three things apart: its identity, the expression that derives it from others (``algebra``), and this step's
sizes (``lengths``).
"""

from __future__ import annotations

import enum
import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from seqloom import tensor as tensors  # Sizes are tensors, and tensors have dims: look these names up late.
from seqloom.backend import Array, Backend, Size, get_backend
from seqloom.backend.dtypes import INT, KINDS
from seqloom.errors import DimError
from seqloom.tensor import algebra, defaults
from seqloom.tensor.axes import calling_op, unshared
from seqloom.tensor.dim_arithmetic import DimArithmetic
from seqloom.tensor.lengths import Lengths

if TYPE_CHECKING:
    from seqloom.tensor.tensor import Tensor

_serials = itertools.count()


class DimKind(enum.Enum):
    """What a dim is for. Only ``Batch`` changes anything: all dims of that kind are the same dim."""

    Batch = "batch"
    Spatial = "spatial"
    Time = "spatial"  # noqa: PIE796
    Feature = "feature"


class Dim(DimArithmetic):
    """An axis. ``Dim(5)`` is static, ``Dim(sizes)`` has a size per sequence, and ``Dim(None)`` gets its sizes later.

    Dims are equal only if they are the same one, whatever their names and sizes. Arithmetic derives dims that follow
    the sizes of their operands, and the same expression always gives the same dim.
    """

    Types = DimKind

    def __init__(
        self,
        dimension: int | Tensor | None,
        *,
        name: str | None = None,
        capacity: int | None = None,
        dyn_size_ext: Tensor | None = None,
        description: str | None = None,
        bounded_by: Dim | None = None,
        kind: DimKind | None = None,
        vocab: Any = None,
        match_priority: int = 0,
    ) -> None:
        if dimension is not None and isinstance(dimension, tensors.Tensor):
            dimension, dyn_size_ext = None, dimension
        elif dimension is not None:
            if not hasattr(dimension, "__index__") or operator.index(dimension) < 0:
                raise DimError(f"a Dim takes a size from 0 up, a Tensor of sizes or None, but got {dimension!r}.")
            dimension = operator.index(dimension)
            if capacity is not None and capacity < dimension:
                raise DimError(f"the capacity {capacity} of the Dim {name!r} is below its size {dimension}.")
        self.name = name or description
        self.match_priority = match_priority
        self.kind = kind
        self.vocab = vocab
        self._dimension: int | None = dimension
        self._capacity: int | None = bounded_by._capacity if capacity is None and bounded_by is not None else capacity
        self._serial = next(_serials)
        self._expression: algebra.Sum | None = None
        self._derived: dict[algebra.Sum, Dim] = {}
        self._products: dict[tuple[Dim, ...], Dim] = {}
        self._twin: Dim | None = None
        self._sizes: Tensor | None = None
        self._lengths: Lengths | None = None
        self._early_width: Size | None = None
        self._filled_from: Dim | None = None
        if dyn_size_ext is not None:
            self.dyn_size_ext = dyn_size_ext
        if kind is DimKind.Batch and dimension is None:
            self.declare_same_as(batch_dim)
        if dyn_size_ext is not None and dyn_size_ext.storage is not None:
            self.dyn_size_ext = dyn_size_ext.copy()  # They may be another dim's, which must not change with this one.

    # What a dim is

    @property
    def dimension(self) -> int | None:
        """The size of a static dim, or None."""
        return self._dimension

    size = dimension

    @property
    def description(self) -> str | None:
        """The name."""
        return self.name

    @property
    def capacity(self) -> int | None:
        """The padded width, where that is fixed."""
        return self._dimension if self._capacity is None else self._capacity

    @capacity.setter
    def capacity(self, capacity: int | None) -> None:
        self._capacity, self._lengths = capacity, None

    def is_static(self) -> bool:
        """Whether the size is one number that is known beforehand."""
        return self._dimension is not None

    def is_dynamic(self) -> bool:
        """Whether the sizes depend on the data."""
        return self._dimension is None

    def is_batch_dim(self) -> bool:
        """Whether this is of the kind ``Batch``."""
        return self.kind is DimKind.Batch

    def unpacked(self) -> tuple[Dim, ...]:
        """The dims that this axis of a storage layout stands for."""
        return (self,)

    def short_repr(self) -> str:
        """The dim as messages show it: ``'model'(512)``, or ``'time'[batch]`` with the dims that its sizes run over."""
        name = repr(self.name) if self.name else "unnamed"
        if self._dimension is not None:
            return f"{name}({self._dimension})"
        if self.is_batch_dim():
            return "batch"
        return f"{name}[{', '.join(dim.name or 'unnamed' for dim in self.size_dims)}]"

    __str__ = short_repr

    def __repr__(self) -> str:
        return f"Dim{{{self}}}"

    # This step's sizes, for ops

    def lengths(self) -> Lengths | None:
        """The current sizes. None for a static dim without spare capacity, and for a dim that has none yet."""
        lengths, sizes = self._lengths, self._sizes
        if sizes is not None and sizes.storage is not None:
            # Assigning an array always gives a tensor a new layout, even if it is the same array with other values.
            if lengths is None or lengths.source is not sizes.layout:
                lengths = self._lengths = self._read_lengths(sizes)
        elif self._dimension is not None:
            if lengths is None and self._capacity not in (None, self._dimension):
                lengths = Lengths.uniform(self._dimension, get_backend(), width=self._capacity, has_capacity=True)
                self._lengths = lengths
        elif self._expression is not None and (parts := self._lengths_of_operands()):
            in_scope = lengths is not None and (lengths.known or lengths.scope == lengths.backend.scope())
            if lengths is None or not in_scope or lengths.source != tuple(parts.values()):
                lengths = self._lengths = Lengths.derive(self._expression, parts)
        elif self._early_width is None or self.size_dims:
            return None
        elif lengths is None or lengths.source is not None:
            lengths = self._lengths = Lengths.uniform(self._early_width, get_backend())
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
        return lengths.at_width(width, self) if width is not None and sizes.dims and lengths.fits(width) else lengths

    def _lengths_of_operands(self) -> dict[Dim, Lengths]:
        parts = {}
        for dim in self._operands():
            if dim._dimension is None:
                if (lengths := dim.lengths()) is None:
                    return {}
                parts[dim] = lengths
        return parts

    def current_lengths(self) -> Lengths:
        """Like ``lengths``, for a static dim too. It raises if there are none yet."""
        lengths = self.lengths()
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
        if self._early_width is not None and self.lengths() is None:
            return self._early_width
        return self.current_lengths().width

    def record_width(self, width: Size) -> None:
        """Note the width of an array that was just wrapped. Its sizes may be assigned before or after that."""
        lengths = self.lengths()
        if lengths is not None and lengths.source is not None and lengths.fits(width):
            self._lengths = lengths.at_width(width, self)
        else:
            self._early_width, self._lengths = width, None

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

    # This step's sizes, for users

    @property
    def dyn_size_ext(self) -> Tensor | None:
        """The sizes of a dynamic dim as a tensor, which may be a template. It can be assigned, and so can its array."""
        derived = self._expression is not None and self._dimension is None
        if derived and (self._sizes is None or self._sizes.storage is None):
            if self.lengths() is not None:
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
        self._sizes, self._lengths, self._filled_from = sizes, None, None

    def fill_from(self, computed: Dim) -> None:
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
        lengths = self.current_lengths()
        backend = lengths.backend if self._dimension is None else get_backend()
        return _from_cache(lengths.sizes(backend, device or "cpu"), lengths.dims, backend)

    def get_dyn_size_ext_for_device(self, device: str | None) -> Tensor:
        """The same as ``get_size_tensor``."""
        return self.get_size_tensor(device=device)

    def get_dim_value_tensor(self) -> int | Tensor:
        """The padded width: an int for a static dim, and else a scalar tensor on the host."""
        if self._dimension is not None:
            return int(self.width)
        backend = lengths.backend if (lengths := self.lengths()) else get_backend()
        return tensors.wrap(backend.full((), self.width, "int32", "cpu"), tensors.Layout.padded(()))

    def get_dim_value(self) -> int | Array:
        """The padded width: an int for a static dim, and else a raw scalar array."""
        value = self.get_dim_value_tensor()
        return value if isinstance(value, int) else value.raw_tensor

    def get_mask(
        self, *, dim_order: Sequence[Dim] | None = None, device: str | None = None, like: Tensor | None = None
    ) -> Tensor:
        """True at the real positions, over the sizes' dims and this one, in the order they have in ``dim_order``."""
        lengths = self.current_lengths()
        own = (*lengths.dims, self)
        dims = tuple(dict.fromkeys([*(dim for dim in dim_order or () if dim in own), *own]))
        backend = like.backend if like is not None else lengths.backend if self._dimension is None else get_backend()
        device = device or (defaults.get_default_device() if like is None else like.device)
        return _from_cache(lengths.mask(self, dims, backend, device), dims, backend)

    def reset_eager(self) -> None:
        """Forget the sizes, but keep their template."""
        if self._sizes is not None:
            # The tensor may be the user's or shared with another dim, so it is replaced and not emptied.
            self._sizes = self._sizes.copy_template()
        self._lengths = self._early_width = None

    def reset_raw(self, *, only_self: bool = False, include_parents: bool = False) -> None:
        """Like ``reset_eager``, also for the dims that this one derives from if asked."""
        for dim in (self, *(self._operands() if include_parents and not only_self else ())):
            dim.reset_eager()

    def transform_tensors(self, func: Callable[[Tensor], object]) -> None:
        """Call ``func`` on the size tensors, which it may change in place."""
        for dim in (self, *self._operands()):
            if dim._sizes is not None:
                func(dim._sizes)
            dim._lengths = dim._early_width = None

    # Identity

    @property
    def same_as(self) -> Dim | None:
        """The dim that this one is another name for, if any."""
        return None

    def _root(self) -> Dim:
        return self

    def copy(
        self,
        same_as_self: bool = True,
        description: str | None = None,
        kind: DimKind | None = None,
        match_priority: int | None = None,
    ) -> Dim:
        """A new object that equals this dim. With ``same_as_self=False`` it only starts with the same sizes."""
        name = description or self.name
        priority = self.match_priority if match_priority is None else match_priority
        if same_as_self:
            return _make_alias(self, name, priority)
        dim = Dim(None, name=name, kind=kind or (None if self.is_batch_dim() else self.kind), vocab=self.vocab)
        dim.match_priority = priority
        dim.copy_from(self)
        return dim

    def copy_from(self, other: Dim) -> None:
        """Take over the current sizes and width of ``other``, and stay a different dim."""
        sizes = other.dyn_size_ext
        self._dimension, self._capacity = other._dimension, other._capacity
        self._sizes, self._lengths = None if sizes is None else sizes.copy(), None
        if self._dimension is None and (lengths := other.lengths()) is not None:
            self.record_width(lengths.width)

    def declare_same_as(self, other: Dim) -> None:
        """Make this dim and ``other`` equal for good. They share their sizes, and the hash of one of them changes."""
        alias, root = self._root(), other._root()
        if alias is root:
            return
        if None not in (alias._dimension, root._dimension) and alias._dimension != root._dimension:
            raise DimError(f"{self} cannot be declared the same as {other}, because their sizes differ.")
        if alias in root._operands() or (root not in alias._operands() and alias._certainty() > root._certainty()):
            alias, root = root, alias
        root.vocab = root.vocab if root.vocab is not None else alias.vocab
        if root._dimension is None and root._expression is None and (root._sizes is None or alias._certainty() > 0):
            root._sizes = root._sizes if root.dyn_size is not None or alias._sizes is None else alias._sizes
        derived, name, priority = alias._derived, alias.name, alias.match_priority
        alias.__dict__ = vars(_make_alias(root, name, priority))
        alias.__class__ = _Alias
        for expression, dim in derived.items():
            dim._dimension = dim._dimension if dim._dimension is not None else _static_value(expression)
            dim.declare_same_as(Dim._from_expression(expression))

    def _certainty(self) -> int:
        """Of two dims that are merged, the one that knows more about its sizes stays."""
        if self is batch_dim:
            return 3
        if self._dimension is not None:
            return 2
        return int(self._expression is not None or self.dyn_size is not None)

    def __copy__(self) -> Dim:
        return self

    def __deepcopy__(self, memo: dict[int, object]) -> Dim:
        return self

    def __reduce__(self) -> str | tuple[Any, ...]:
        if self is batch_dim or self is single_step_dim:
            return "batch_dim" if self is batch_dim else "single_step_dim"
        state = {key: vars(self)[key] for key in ("name", "match_priority", "kind", "vocab", "_capacity", "_sizes")}
        if self._expression is not None:
            return Dim._from_expression, (self._expression,), state
        return Dim, (self._dimension,), state

    # Derivation

    @property
    def derived_from_tag(self) -> Dim | None:
        """The first dim in the expression of a derived dim."""
        return next(iter(self._operands()), None)

    def twin(self) -> Dim:
        """A different dim that always has this one's sizes, such as the keys' axis in self-attention."""
        if self._twin is None:
            self._twin = Dim._from_expression(algebra.single(algebra.Twin(algebra.single(self._root()))))
        return self._twin

    @staticmethod
    def product(dims: tuple[Dim, ...]) -> Dim:
        """``dims[0] * dims[1] * ...``, remembered, because every merging of dims asks for it."""
        owner = dims[0]
        for dim in dims:
            owner = dim if dim._serial > owner._serial else owner
        if dims not in owner._products:
            owner._products[dims] = functools.reduce(operator.mul, dims)
        return owner._products[dims]

    def _operands(self) -> list[Dim]:
        return [dim for dim, _ in algebra.atoms(self._expression or ())]

    def _as_expression(self) -> algebra.Sum:
        return algebra.single(self._root()) if self._expression is None else self._expression

    @staticmethod
    def _from_expression(expression: algebra.Sum) -> Dim:
        if isinstance(sole := algebra.sole_factor(expression), Dim):
            return sole
        operands = [dim for dim, _ in algebra.atoms(expression)]
        if not operands:
            return Dim(_static_value(expression), name=algebra.describe(expression))
        # The youngest operand holds the result, so that a model's dims do not keep those of past steps alive.
        owner = sorted(operands, key=operator.attrgetter("_serial"))[-1]
        dim = owner._derived.get(expression)
        if dim is None:
            kinds = [operand.kind for operand in operands if operand.kind not in (None, DimKind.Batch)]
            dim = Dim(_static_value(expression), name=algebra.describe(expression), kind=kinds[0] if kinds else None)
            dim._expression, owner._derived[expression] = expression, dim
        return dim


class _Alias(Dim):
    """Another name for a dim. It is a subclass so that all other dims compare at the speed of plain objects."""

    _target: Dim

    @property
    def same_as(self) -> Dim:
        return self._root()

    def _root(self) -> Dim:
        target = self._target
        while isinstance(target, _Alias):
            target = target._target
        vars(self)["_target"] = target
        return target

    def __getattr__(self, name: str) -> Any:
        return getattr(self._root(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("name", "match_priority"):
            vars(self)[name] = value
        else:
            setattr(self._root(), name, value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dim) and self._root() is other._root()

    def __hash__(self) -> int:
        return hash(self._root())

    def __reduce__(self) -> tuple[Any, ...]:
        return _make_alias, (self._root(), self.name, self.match_priority)


def _make_alias(target: Dim, name: str | None, match_priority: int) -> Dim:
    alias = object.__new__(_Alias)
    vars(alias).update(_target=target, name=name, match_priority=match_priority)
    return alias


def _from_cache(raw: Array, dims: tuple[Dim, ...], backend: Backend) -> Tensor:
    """A cached array as a tensor for users. It is a copy, because they may write to it."""
    return tensors.wrap(unshared(backend, raw), tensors.Layout.padded(dims))


def _static_value(expression: algebra.Sum) -> int | None:
    if any(dim.dimension is None for dim, _ in algebra.atoms(expression)):
        return None
    return int(algebra.evaluate(expression, lambda dim: dim.dimension, max))


def as_dims(dims: Dim | Sequence[Dim]) -> tuple[Dim, ...]:
    """One dim or several, as a tuple."""
    if isinstance(dims, Dim):
        return (dims,)
    several: tuple[Any, ...] = (*dims,) if type(dims) is list or hasattr(dims, "__len__") else (dims,)
    for dim in several:
        if not isinstance(dim, Dim):
            raise DimError(f"{calling_op()} needs a Dim or a list of them, but got {dims!r}. A Dim names an axis.")
    return several


batch_dim = Dim(None, name="batch")
"""The dim of the sequences in a batch. Its size is one number, which changes from step to step."""
batch_dim.kind = DimKind.Batch

single_step_dim = Dim(None, name="single-step")
"""Given in place of a spatial dim, it makes a recurrent module run one step on an input without that axis."""
