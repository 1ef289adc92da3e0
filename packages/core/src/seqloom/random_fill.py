"""Filling templates with random NumPy arrays, to try a model without data."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from seqloom.backend.dtypes import FLOAT, INT, KINDS, TEXT
from seqloom.errors import ArgumentError, DTypeError
from seqloom.tensor import Dim, Tensor, TensorDict

_SHORTEST, _LONGEST, _HIGHEST_INT = 2, 19, 10


def tensor_dict_fill_random_numpy_(
    tensor_dict: TensorDict,
    *,
    rnd: int | np.random.RandomState = 42,
    dyn_dim_max_sizes: Mapping[Dim, int] | None = None,
    dyn_dim_min_sizes: Mapping[Dim, int] | None = None,
) -> None:
    """``tensor_fill_random_numpy_`` for each tensor. ``rnd`` may be a seed."""
    rnd = np.random.RandomState(rnd) if isinstance(rnd, int) else rnd
    for x in tensor_dict.data.values():
        tensor_fill_random_numpy_(x, rnd=rnd, dyn_dim_max_sizes=dyn_dim_max_sizes, dyn_dim_min_sizes=dyn_dim_min_sizes)


def tensor_fill_random_numpy_(
    x: Tensor,
    *,
    min_val: int = 0,
    max_val: int | None = None,
    rnd: np.random.RandomState | None = None,
    dyn_dim_max_sizes: Mapping[Dim, int] | None = None,
    dyn_dim_min_sizes: Mapping[Dim, int] | None = None,
) -> bool:
    """Give a template values, and its dims sizes where they have none. Returns whether it was a template.

    Floats are standard normal. Integers go from ``min_val`` to ``max_val``: by default the last label, or 10. Sizes go
    from 2 to 19, or between the limits given for their dim, each of which some sequence reaches.
    """
    if x.storage is not None:
        return False
    rnd = rnd or np.random.RandomState(42)
    for dim in x.dims:
        _fill_sizes(dim, rnd, dyn_dim_min_sizes or {}, dyn_dim_max_sizes or {})
    shape, kind = [dim.width for dim in x.dims], KINDS[x.dtype]
    if kind == TEXT:
        raise DTypeError(f"there are no random values for the strings of {x}. Assign its raw_tensor first.")
    values: ArrayLike
    if kind >= FLOAT:
        values = rnd.normal(size=shape)
    elif kind == INT:
        default = _HIGHEST_INT if x.sparse_dim is None else x.sparse_dim.width - 1
        values = rnd.randint(min_val, (default if max_val is None else max_val) + 1, size=shape)
    else:
        values = rnd.randint(2, size=shape)
    x.raw_tensor = np.asarray(values, x.dtype)
    return True


def _fill_sizes(dim: Dim, rnd: np.random.RandomState, minima: Mapping[Dim, int], maxima: Mapping[Dim, int]) -> None:
    for other in (*dim.size_dims, *dim._operands()):
        _fill_sizes(other, rnd, minima, maxima)
    if dim.is_static() or dim._lengths() is not None:
        return
    limit = maxima.get(dim, dim.capacity)
    shortest = minima.get(dim, _SHORTEST if limit is None else min(_SHORTEST, limit))
    longest = rnd.randint(shortest, max(shortest, _LONGEST) + 1) if limit is None else limit
    if shortest > longest:
        raise ArgumentError(f"the sizes of {dim} cannot be at least {shortest} and at most {longest}.")
    sizes = np.asarray(rnd.randint(shortest, longest + 1, size=[other.width for other in dim.size_dims]))
    places = rnd.permutation(sizes.size)[:2]
    sizes.flat[places] = [longest, shortest][: len(places)]
    template = dim.dyn_size_ext
    raw = sizes.astype("int32" if template is None else template.dtype)
    dim.dyn_size_ext = Tensor(f"{dim.name}:size", dim.size_dims, raw_tensor=raw)
