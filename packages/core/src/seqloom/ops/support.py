"""What ops have in common: making dims, and fitting arrays to them."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from seqloom.backend import Array, Backend, Size
from seqloom.backend.dtypes import BOOL, FLOAT, INT, KINDS, highest, lowest
from seqloom.errors import DimError
from seqloom.switches import get_switches
from seqloom.tensor import Dim, Layout, Tensor, cast, wrap
from seqloom.tensor.axes import calling_op
from seqloom.tensor.defaults import get_default_float_dtype

Function = TypeVar("Function", bound=Callable[..., Any])

ZERO = False
"""0 in every dtype. Filling with an int would turn a tensor of bools into integers."""


def renamed(function: Function, name: str, doc: str) -> Function:
    """Make a function from a factory look like one that was defined as ``name``: in help, pickles and messages."""
    function.__name__, function.__qualname__, function.__doc__ = name, name, doc
    function.__code__ = function.__code__.replace(co_name=name, co_qualname=name)
    return function


def is_masked(op: str, use_mask: bool | None) -> bool:
    """Whether an op keeps the padding out of its windows or bins: as the caller says, or else the switches."""
    return op in get_switches().masked_ops if use_mask is None else use_mask


def as_floats(tensor: Tensor) -> Tensor:
    """Integers and bools in the default float dtype, and other values as they are."""
    return cast(tensor, get_default_float_dtype()) if KINDS[tensor.dtype] < FLOAT else tensor


def may_be_zero(size: Size) -> bool:
    """Whether a size is 0, or a tracer's symbol, which may stand for 0."""
    return not isinstance(size, int) or size == 0


def padding_met(source: Tensor, dims: Sequence[Dim]) -> list[Dim]:
    """The dims whose padding an op along ``dims`` meets. One along the batch meets that of time too."""
    ragged = source.layout.ragged()
    return ragged if ragged == [*dims] else [d for d in ragged if d in dims or not set(dims).isdisjoint(d.size_dims)]


def result_dim(given: Dim | None, computed: Dim) -> Dim:
    """The dim of a result: the caller's if there is one. If that has no sizes yet, it gets the computed ones."""
    if given is None or given == computed:
        return computed
    if given.is_dynamic():
        given._fill_from(computed)
    elif computed.is_static() and given.dimension != computed.dimension:
        raise DimError(f"{calling_op()} gives {computed.dimension} entries, which do not fit the dim {given}.")
    return given


def dim_of_width(width: Size, backend: Backend, name: str) -> Dim:
    """A new dynamic dim with one size for all."""
    dim = Dim(wrap(backend.full((), width, "int32", "cpu"), Layout.padded(())), name=name)
    dim.record_width(width)
    return dim


def dim_of_sizes(sizes: Tensor, name: str) -> Dim:
    """A new dim for sizes that an op has computed. They go to the host."""
    return Dim(wrap(sizes.backend.cast(sizes.storage, "int32"), sizes.layout.dense()).to_device("cpu"), name=name)


def sizes_like(dim: Dim, like: Tensor, device: str | None = None) -> Tensor:
    """The sizes of ``dim`` on the backend of a tensor, and by default on its device."""
    lengths = dim._current_lengths()
    return wrap(lengths.sizes(like.backend, device or like.device), Layout.padded(lengths.dims))


def positions_like(dim: Dim, like: Tensor) -> Tensor:
    """0, 1, ... over the padded width of ``dim``, on the backend and device of a tensor."""
    return wrap(like.backend.arange(dim.width, "int32", like.device), Layout.padded((dim,)))


def with_roles(tensor: Tensor, feature_dim: Dim | None, sparse_dim: Dim | None) -> Tensor:
    """The same values with another feature dim and sparse dim."""
    return wrap(tensor.storage, tensor.layout.with_roles(feature_dim, sparse_dim))


def in_reverse_order(tensor: Tensor) -> Tensor:
    """Values that sort the other way round. Unlike negating, this cannot overflow."""
    dtype = tensor.dtype
    if KINDS[dtype] == BOOL:
        return ~tensor
    return lowest(dtype) + highest(dtype) - tensor if KINDS[dtype] == INT else -tensor


def fit_width(backend: Backend, raw: Array, axis: int, width: Size) -> Array:
    """Cut an axis to ``width``, or fill it up with zeros."""
    have = backend.shape(raw)[axis]
    if not (isinstance(have, int) and isinstance(width, int)):
        return backend.slice(backend.pad(raw, axis, 0, backend.larger_size(width - have, 0)), axis, 0, width)
    if have == width:
        return raw
    return backend.slice(raw, axis, 0, width) if have > width else backend.pad(raw, axis, 0, width - have)


def broadcast(backend: Backend, raw: Array, axes: Sequence[Dim], own: Sequence[Dim]) -> Array:
    """Expand the axes of an arranged array that had size 1 because their dims are not among ``own``."""
    if set(own).issuperset(axes):
        return raw
    lacking = [not any(part in own for part in dim._parts()) for dim in axes]
    if not any(lacking):
        return raw
    sizes = zip(axes, backend.shape(raw), lacking, strict=True)
    return backend.broadcast_to(raw, [dim.width if expand else size for dim, size, expand in sizes])
