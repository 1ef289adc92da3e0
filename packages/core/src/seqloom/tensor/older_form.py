"""Describing a tensor by numbers (``shape``, ``dim``, ``sparse``), as older configs do, in place of dims."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from seqloom import tensor as tensors
from seqloom.errors import ArgumentError, DimError, did_you_mean
from seqloom.tensor.dim import Dim, DimKind, batch_dim
from seqloom.util import NotSpecified


@dataclass(frozen=True)
class Description:
    """What the keywords come to."""

    dims: tuple[Dim, ...]
    dtype: str
    feature_dim: Dim | None
    sparse_dim: Dim | None
    time_dim: Dim | None


def describe(
    name: str,
    dims: Sequence[Dim] | None,
    sparse_dim: Dim | None,
    *,
    dim_tags: Sequence[Dim] | None = None,
    shape: Sequence[int | None] | None = None,
    dim: Any = NotSpecified,
    sparse: bool | None = None,
    batch_dim_axis: int | None = 0,
    time_dim_axis: Any = NotSpecified,
    same_dim_tags_as: Mapping[str, Dim] | None = None,
) -> Description:
    """Guess the dims and their roles. ``shape`` leaves out the batch, and defaults to one dynamic time axis."""
    sparse = sparse_dim is not None if sparse is None else sparse
    dims = dim_tags if dims is None else dims
    if dims is None:
        if shape is None:
            timeless = time_dim_axis is None
            shape = (*([] if timeless else [None]), *([] if sparse or dim is NotSpecified else [dim]))
        dims = _dims_for_shape(name, shape, sparse, batch_dim_axis)
    dims = tuple(dims)
    if sparse and sparse_dim is None:
        sparse_dim = Dim(None if dim is NotSpecified else dim, name=f"{name}:labels", kind=DimKind.Feature)
    if time_dim_axis is NotSpecified:
        time_dim = next((d for d in dims if d.is_dynamic() and not d.is_batch_dim()), None)
    else:
        time_dim = None if time_dim_axis is None else dims[time_dim_axis]
    others = [d for d in dims if not d.is_batch_dim() and d != time_dim]
    feature_dim = None if sparse or not others else ([d for d in others if d.is_static()] or others)[-1]
    sized = sparse_dim if sparse else feature_dim
    if dim not in (NotSpecified, None) and sized is not None and sized.dimension != dim:
        raise DimError(f"the tensor {name!r} is declared with dim={dim}, which contradicts its {sized}.")
    for role, other in (same_dim_tags_as or {}).items():
        own = {"t": time_dim, "f": feature_dim}.get(role.lower())
        if own is None:
            raise DimError(f'same_dim_tags_as names the axis {role!r}, but {name!r} has no such "T" or "F" axis.')
        own.declare_same_as(other)
    return Description(dims, "int32" if sparse else "float32", feature_dim, sparse_dim, time_dim)


def check_keywords(name: str, keywords: Iterable[str]) -> None:
    """Refuse a keyword of ``Tensor`` that is neither its own nor one of ``describe``."""
    for keyword in keywords:
        if keyword not in _KEYWORDS:
            known = [*inspect.signature(tensors.Tensor).parameters, *_KEYWORDS]
            raise ArgumentError(
                f"the tensor {name!r} got the unknown option {keyword!r}.{did_you_mean(keyword, known)}"
            )


_KEYWORDS = tuple(describe.__kwdefaults__ or ())


def _dims_for_shape(name: str, shape: Sequence[int | None], sparse: bool, batch_axis: int | None) -> list[Dim]:
    dims = []
    for axis, size in enumerate(shape):
        if size is None:
            sizes = tensors.Tensor(f"{name}:size{axis}", [] if batch_axis is None else [batch_dim], "int32")
            dims.append(Dim(sizes, name=f"{name}:time{axis or ''}", kind=DimKind.Spatial))
        elif axis == len(shape) - 1 and not sparse:
            dims.append(Dim(size, name=f"{name}:feature", kind=DimKind.Feature))
        else:
            dims.append(Dim(size, name=f"{name}:axis{axis}", kind=DimKind.Spatial))
    if batch_axis is not None:
        dims.insert(batch_axis, batch_dim)
    return dims
