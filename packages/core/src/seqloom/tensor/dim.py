"""Dims: the named axes of tensors.

A dim keeps three things apart: its identity, the expression that derives it from others (``algebra``), and this step's
sizes (``dim_sizes``).
"""

from __future__ import annotations

import enum
import functools
import itertools
import operator
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from seqloom import tensor as tensors  # Sizes are tensors, and tensors have dims: look these names up late.
from seqloom.errors import DimError
from seqloom.tensor import algebra, zero_padding
from seqloom.tensor.axes import calling_op
from seqloom.tensor.dim_arithmetic import DimArithmetic
from seqloom.tensor.dim_sizes import DimSizes

if TYPE_CHECKING:
    from seqloom.tensor.tensor import Tensor

_serials = itertools.count()


class DimKind(enum.Enum):
    """What a dim is for. Only ``Batch`` changes anything: all dims of that kind are the same dim."""

    Batch = "batch"
    Spatial = "spatial"
    Time = "spatial"  # noqa: PIE796
    Feature = "feature"


class Dim(DimSizes, DimArithmetic):
    """An axis. ``Dim(5)`` is static, ``Dim(sizes)`` has a size per sequence, and ``Dim(None)`` gets its sizes later.

    Dims are equal only if they are the same one, whatever their names and sizes. Arithmetic derives dims that follow
    the sizes of their operands, and the same expression always gives the same dim.

    ``capacity`` fixes the width of the padded axis, and ``bounded_by`` takes that of another dim. ``dyn_size_ext`` is
    another way to give the sizes, and ``description`` an older word for ``name``.
    """

    Types = DimKind

    name: str | None
    """What messages call it. It plays no part in matching."""
    kind: DimKind | None
    """What it is for, if that was said."""
    vocab: Any
    """The vocabulary of a dim of labels, or None."""
    match_priority: int
    """In a tensor that has this dim twice, an op works on the axis where it is higher. See :meth:`copy`."""

    _holders: weakref.WeakValueDictionary[int, Dim] | None
    """The younger dims that hold a dim which is derived from this one, by their serial numbers."""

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
        if capacity is not None and not hasattr(capacity, "__index__"):
            raise DimError(f"the capacity of the Dim {name!r} must be an int, not {capacity!r}.")
        if dimension is not None and isinstance(dimension, tensors.Tensor):
            dimension, dyn_size_ext = None, dimension
        elif dimension is not None:
            dimension = dimension if type(dimension) is int and dimension >= 0 else _static_size(dimension)
            if capacity is not None and capacity < dimension:
                raise DimError(f"the capacity {capacity} of the Dim {name!r} is below its size {dimension}.")
        self.name = name or description
        self.match_priority = match_priority
        self.kind = kind
        self.vocab = vocab
        self._dimension = dimension
        self._capacity = bounded_by._capacity if capacity is None and bounded_by is not None else capacity
        self._serial = next(_serials)
        self._expression = None
        self._derived: dict[algebra.Sum, Dim] = {}
        self._products: dict[tuple[Dim, ...], Dim] = {}
        self._twin: Dim | None = None
        self._holders = None
        self._sizes = self._last_lengths = self._early_width = self._filled_from = None
        if dyn_size_ext is not None:
            self.dyn_size_ext = dyn_size_ext
        if kind is DimKind.Batch and dimension is None:
            self.declare_same_as(batch_dim)
        if dyn_size_ext is not None and dyn_size_ext.storage is not None:
            # They may be another dim's, which must not change with this one.
            self._sizes, self._last_lengths = dyn_size_ext.copy(), None

    # What a dim is

    @property
    def dimension(self) -> int | None:
        """The size of a static dim, or None."""
        return self._dimension

    @property
    def size(self) -> int | None:
        """Another name for ``dimension``."""
        return self._dimension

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
        self._capacity, self._last_lengths = capacity, None

    def is_static(self) -> bool:
        """Whether the size is one number that is known beforehand."""
        return self._dimension is not None

    def is_dynamic(self) -> bool:
        """Whether the sizes depend on the data."""
        return self._dimension is None

    def is_batch_dim(self) -> bool:
        """Whether this is of the kind ``Batch``."""
        return self.kind is DimKind.Batch

    def _parts(self) -> tuple[Dim, ...]:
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
        """A new object that equals this dim. With ``same_as_self=False`` it only starts with the same sizes.

        A copy with another ``match_priority`` lets a tensor have the dim twice, as a square weight matrix does.
        """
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
        if self._sizes is not None:
            zero_padding.distrust()
        self._dimension, self._capacity = other._dimension, other._capacity
        self._sizes, self._last_lengths = None if sizes is None else sizes.copy(), None
        if self._dimension is None and (lengths := other._lengths()) is not None:
            self.record_width(lengths.width)

    def declare_same_as(self, other: Dim) -> None:
        """Make this dim and ``other`` equal for good. They share their sizes, and the hash of one of them changes."""
        if not isinstance(other, Dim):
            raise DimError(f"{self} can be declared the same as another Dim, not as {other!r}.")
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
        derived = alias._release_derived()
        alias.__dict__ = vars(_make_alias(root, alias.name, alias.match_priority))
        alias.__class__ = _Alias
        zero_padding.distrust()
        for expression, dim in derived:
            dim._dimension = dim._dimension if dim._dimension is not None else _static_value(expression)
            dim.declare_same_as(Dim._from_expression(algebra.substitute(expression, Dim._as_expression)))

    def _release_derived(self) -> list[tuple[algebra.Sum, Dim]]:
        """Take the dims that derive from this one out of their holders, while its hash still finds them."""
        released = []
        for holder in (self, *(self._holders or {}).values()):
            for expression in list(holder._derived):
                if any(operand == self for operand, _ in algebra.atoms(expression)):
                    released.append((expression, holder._derived.pop(expression)))
        return released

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
    def _product(dims: tuple[Dim, ...]) -> Dim:
        """``dims[0] * dims[1] * ...``, remembered, because every merging of dims asks for it."""
        owner = _youngest(dims)
        if dims not in owner._products:
            owner._products[dims] = functools.reduce(operator.mul, dims)
        return owner._products[dims]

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
        owner = _youngest(operands)
        dim = owner._derived.get(expression)
        if dim is None:
            kinds = [operand.kind for operand in operands if operand.kind not in (None, DimKind.Batch)]
            dim = Dim(_static_value(expression), name=algebra.describe(expression), kind=kinds[0] if kinds else None)
            dim._expression, owner._derived[expression] = expression, dim
            for operand in operands:
                if operand is not owner:
                    if operand._holders is None:
                        operand._holders = weakref.WeakValueDictionary()
                    operand._holders[owner._serial] = owner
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
        return other is self._target or (isinstance(other, Dim) and self._root() is other._root())

    def __hash__(self) -> int:
        return hash(self._root())

    def __reduce__(self) -> tuple[Any, ...]:
        return _make_alias, (self._root(), self.name, self.match_priority)


def _static_size(value: Any) -> int:
    advice = ""
    if isinstance(value, list | tuple) or len(getattr(value, "shape", ())):
        advice = " For one size per sequence, write Dim(sl.convert_to_tensor(sizes, dims=[batch]))."
    elif hasattr(value, "__index__") and operator.index(value) >= 0:
        return operator.index(value)
    raise DimError(f"a Dim takes a size from 0 up, a Tensor of sizes or None, but got {value!r}.{advice}")


def _make_alias(target: Dim, name: str | None, match_priority: int) -> Dim:
    alias = object.__new__(_Alias)
    vars(alias).update(_target=target, name=name, match_priority=match_priority)
    return alias


def _youngest(dims: Sequence[Dim]) -> Dim:
    youngest = dims[0]
    for dim in dims:
        youngest = dim if dim._serial > youngest._serial else youngest
    return youngest


def _static_value(expression: algebra.Sum) -> int | None:
    for dim, _ in algebra.atoms(expression):
        if dim._dimension is None:
            return None
    return int(algebra.evaluate(expression, lambda dim: dim._dimension, max))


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
