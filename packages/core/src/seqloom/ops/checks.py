"""Checking a user's arguments, and naming what is wrong with them."""

import numbers
from collections.abc import Sequence
from typing import Any, TypeVar

from numpy.typing import NDArray

from seqloom.backend import Scalar
from seqloom.backend.dtypes import BOOL, FLOAT, INT, KINDS
from seqloom.errors import ArgumentError, DimError, DTypeError, did_you_mean
from seqloom.tensor import Dim, Tensor
from seqloom.tensor.axes import calling_op, missing_dim

T = TypeVar("T")


def one_of(argument: str, value: str, choices: Sequence[str]) -> str:
    """Return ``value`` if it is among the choices."""
    if value not in choices:
        raise ArgumentError(
            f"{calling_op()} got {argument}={value!r}, which is none of {', '.join(map(repr, choices))}."
            + did_you_mean(str(value), choices)
        )
    return value


def one_per_axis(argument: str, value: T | Sequence[T], count: int) -> list[T]:
    """An argument that is one value for all spatial axes, or one for each."""
    if isinstance(value, str) or not isinstance(value, Sequence):
        return [value] * count
    if len(value) != count:
        raise ArgumentError(f"{calling_op()} works on {count} axes, but got {argument}={value!r}.")
    return list(value)


def require_at_least(argument: str, value: int, least: int) -> None:
    """Refuse a size or a count that is not an integer from ``least`` up."""
    if not isinstance(value, numbers.Integral) or value < least:
        raise ArgumentError(f"{calling_op()} needs an integer from {least} up for {argument}, but got {value!r}.")


def require_probability(argument: str, value: float | Tensor) -> None:
    """Refuse a number that is not from 0 to 1. A tensor's values are not read."""
    if not isinstance(value, Tensor) and not 0 <= value <= 1:
        raise ArgumentError(f"{calling_op()} needs a probability from 0 to 1 for {argument}, but got {value}.")


def require_axes(holder: str, tensor: Tensor, *dims: Dim) -> None:
    """Refuse a tensor that lacks one of ``dims``. The message calls it ``holder``."""
    for dim in dims:
        if dim not in tensor.layout.dims:
            raise missing_dim(dim, tensor.dims, holder)


def filler_for(source: Tensor, value: Scalar | None) -> Scalar:
    """A user's ``value``, by default 0, as a number that leaves the dtype of ``source`` as it is."""
    kind, value = KINDS[source.dtype], 0 if value is None else value
    if kind not in (BOOL, INT):
        return value
    if not (value in (0, 1) if kind == BOOL else value % 1 == 0):
        raise DTypeError(f"{calling_op()} cannot fill {source} with {value}. Convert it with sl.cast first.")
    return bool(value) if kind == BOOL else int(value)


def require_integers(role: str, tensor: Tensor) -> None:
    """Refuse labels or indices that are not integers."""
    if KINDS[tensor.dtype] != INT:
        raise DTypeError(f"{calling_op()} needs integer {role}, but got {tensor}. Convert them with sl.cast.")


def require_floats(role: str, tensor: Tensor) -> None:
    """Refuse integers and bools."""
    if KINDS[tensor.dtype] < FLOAT:
        raise DTypeError(f"{calling_op()} needs floats as {role}, but got {tensor}. Convert them with sl.cast.")


def feature_dim_of(tensor: Tensor) -> Dim:
    """The feature dim of a tensor that has to have one."""
    if tensor.feature_dim is None:
        raise DimError(f"{calling_op()} works on the feature dim, but {tensor} has none. Assign its feature_dim.")
    return tensor.feature_dim


def class_index(argument: str, index: int, classes: Dim) -> int:
    """One of the classes, counted from 0. A negative ``index`` counts from the end."""
    if not -classes.width <= index < classes.width:
        raise ArgumentError(f"{calling_op()} got {argument}={index}, which is not among the classes {classes}.")
    return int(index % classes.width)


def values_on_host(tensor: Tensor) -> NDArray[Any] | None:
    """The stored values, if a check can have them without waiting for a device or hiding something from a tracer."""
    return tensor.backend.host_values(tensor.storage) if tensor.device == "cpu" else None


def explain_labels(labels: Tensor, classes: Dim) -> None:
    """After a backend has refused some labels on the host: raise an error that names one which is out of range."""
    values = values_on_host(labels)
    if values is not None and (wrong := values[(values < 0) | (values >= classes.width)]).size:
        raise DimError(
            f"{calling_op()} got the index {wrong[0]}, but those of {classes} go from 0 to {classes.width - 1}."
        ) from None
