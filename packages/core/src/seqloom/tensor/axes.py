"""Finding dims among the axes of a raw array, and saying why one is not there."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from types import FrameType
from typing import TYPE_CHECKING

from seqloom.backend import Array, Backend
from seqloom.errors import DimError

if TYPE_CHECKING:
    from seqloom.tensor.dim import Dim


def axis_of(axes: tuple[Dim, ...], dim: Dim) -> int:
    """Where ``dim`` is. If it is there twice, the one with the higher ``match_priority``."""
    count = axes.count(dim)
    if count == 1:
        return axes.index(dim)
    if count == 0:
        raise missing_dim(dim, axes)
    *_, second, best = sorted((d.match_priority, axis) for axis, d in enumerate(axes) if d == dim)
    if second[0] == best[0]:
        raise DimError(
            f"{calling_op()} cannot tell which axis {dim} means: the tensor has dims {show_dims(axes)}. Give one of "
            "them another Dim, or use dim.copy(match_priority=1) for the one that lookups should find."
        )
    return best[1]


def permute(backend: Backend, raw: Array, axes: tuple[Dim, ...], target: tuple[Dim, ...]) -> Array:
    """Bring an array from ``axes`` into the order of ``target``, with size 1 for the dims that it lacks."""
    if axes == target:
        return raw
    sources = [-1] * len(target)
    last, ordered = -1, True
    for axis, dim in enumerate(axes):
        place = target.index(dim) if target.count(dim) == 1 else _place(dim, axes, target)
        if sources[place] >= 0:
            raise DimError(f"{calling_op()} cannot fit the dims {show_dims(axes)} into {show_dims(target)}.")
        sources[place], last, ordered = axis, place, ordered and place > last
    if len(axes) == len(target):
        return raw if ordered else backend.transpose(raw, sources)
    sizes = (*backend.shape(raw), 1)
    if not ordered:
        raw = backend.transpose(raw, [axis for axis in sources if axis >= 0])
    return backend.reshape(raw, tuple(map(sizes.__getitem__, sources)))


def _place(dim: Dim, axes: tuple[Dim, ...], target: tuple[Dim, ...]) -> int:
    if axes.count(dim) > 1:
        twins = [axis for axis, d in enumerate(target) if d == dim and d.match_priority == dim.match_priority]
        if len(twins) == 1:
            return twins[0]
        axis_of(axes, dim)
    return axis_of(target, dim)


def by_priority(backend: Backend, raw: Array, axes: tuple[Dim, ...], target: tuple[Dim, ...]) -> Array:
    """``permute`` between equal tuples, in which two equal dims may yet have their priorities the other way round."""
    have, wanted = ([(dim, dim.match_priority) for dim in dims] for dims in (axes, target))
    if have == wanted or len(set(have)) < len(have) or set(have) != set(wanted):
        return raw
    return backend.transpose(raw, [have.index(entry) for entry in wanted])


def unshared(backend: Backend, raw: Array) -> Array:
    """The same values in an array that can be written to without changing ``raw``."""
    if not backend.mutable_arrays:
        return raw
    return backend.concat([raw], 0) if backend.shape(raw) else backend.binary("mul", raw, 1)


def show_dims(dims: Sequence[Dim]) -> str:
    """Dims as they appear in messages."""
    return f"({', '.join(map(str, dims))})"


def missing_dim(dim: Dim, dims: Sequence[Dim], holder: str = "the tensor") -> DimError:
    """The error for a tensor with ``dims`` that had to have ``dim``."""
    if not hasattr(dim, "match_priority"):
        return DimError(f"{calling_op()} needs a Dim to name an axis, but got {dim!r}. The dims are {show_dims(dims)}.")
    dims = [part for d in dims for part in d._parts()]
    message = f"{calling_op()} needs the dim {dim}, but {holder} has dims {show_dims(dims)}."
    same_size = [d for d in dims if d.dimension == dim.dimension]
    if derived := [d for d in dims if dim in d._operands()]:
        message += f" Its {derived[0]} is derived from that one. Use the dim that was returned with the tensor."
    elif lookalikes := [d for d in same_size if d.name == dim.name] or same_size:
        message += (
            f" Its {lookalikes[-1]} is a different Dim, and dims match by identity. Share one Dim, or convert with "
            "sl.replace_dim(x, in_dim=..., out_dim=...)."
        )
    return DimError(message)


def calling_op() -> str:
    """The name of the function or module of seqloom that the user called, for a message."""
    outermost = None
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__name__", "").startswith("seqloom."):
        outermost, frame = frame, frame.f_back
    if outermost is None:
        return "seqloom"
    if outermost.f_code.co_name in ("__call__", "__init__"):  # They may be those of a base that the user never saw.
        return type(outermost.f_locals["self"]).__name__
    return outermost.f_code.co_qualname
