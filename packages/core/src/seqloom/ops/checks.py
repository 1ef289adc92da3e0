"""Checking a user's arguments, and naming what is wrong with them."""

from collections.abc import Sequence
from typing import TypeVar

from seqloom.backend.dtypes import INT, KINDS
from seqloom.errors import ArgumentError, DimError, DTypeError, did_you_mean
from seqloom.tensor import Dim, Tensor
from seqloom.tensor.axes import calling_op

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


def require_integers(role: str, tensor: Tensor) -> None:
    """Refuse labels or indices that are not integers."""
    if KINDS[tensor.dtype] != INT:
        raise DTypeError(f"{calling_op()} needs integer {role}, but got {tensor}. Convert them with sl.cast.")


def feature_dim_of(tensor: Tensor) -> Dim:
    """The feature dim of a tensor that has to have one."""
    if tensor.feature_dim is None:
        raise DimError(f"{calling_op()} works on the feature dim, but {tensor} has none. Assign its feature_dim.")
    return tensor.feature_dim


def explain_labels(labels: Tensor, classes: Dim) -> None:
    """After a backend has refused some labels on the host: raise an error that names one which is out of range."""
    values = labels.backend.host_values(labels.storage) if labels.device == "cpu" else None
    if values is not None and (wrong := values[(values < 0) | (values >= classes.width)]).size:
        raise DimError(
            f"{calling_op()} got the index {wrong[0]}, but those of {classes} go from 0 to {classes.width - 1}."
        ) from None
