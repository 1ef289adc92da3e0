"""Checking what a module is built from and called with."""

from numbers import Integral

from seqloom.errors import DimError, DTypeError
from seqloom.tensor import Dim, Tensor, single_step_dim
from seqloom.tensor.axes import calling_op, missing_dim


def as_dim(size: Dim | int, name: str) -> Dim:
    """An argument that may be a dim, or the size of a new one."""
    return size if isinstance(size, Dim) else Dim(size, name=name)


def require_dims(**arguments: object) -> None:
    """Refuse a size where a dim is wanted. A new dim of that size would match no other."""
    for name, value in arguments.items():
        if not isinstance(value, Dim):
            raise DimError(
                f"{calling_op()} needs a Dim as {name}, but got {value!r}. Dims match by identity, so make one with "
                f"sl.Dim({value if isinstance(value, Integral) else 'size'}, name=...) and give it to every layer and "
                "tensor that has this axis."
            )


def require_divisible(total: Dim, count: int, parts: str) -> None:
    """Refuse a dim that cannot be cut into ``count`` equal ``parts``, such as "heads"."""
    if count < 1 or total.width % count:
        raise DimError(f"{calling_op()} cannot divide {total} into {count} {parts}.")


def require_input(source: object, *dims: Dim) -> None:
    """Refuse an input that is no tensor, or lacks one of ``dims``. No tensor has ``single_step_dim``."""
    if not isinstance(source, Tensor):
        advice = "Give an array its dims with sl.convert_to_tensor(x, dims=[...])."
        if isinstance(source, tuple):
            advice = "A layer that also returns a dim or a state gives a tuple, so unpack that: x, _ = layer(...)."
        raise DTypeError(f"{calling_op()} needs a seqloom Tensor, but got a {type(source).__name__}. {advice}")
    for dim in dims:
        if dim not in source.layout.dims and dim != single_step_dim:
            raise missing_dim(dim, source.dims)
