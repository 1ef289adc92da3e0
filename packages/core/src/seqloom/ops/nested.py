"""Ops on every tensor and dim of a nested state, such as a decoder's in a beam search."""

from typing import Any, TypeVar

from seqloom.errors import DimError
from seqloom.ops.indexing import gather
from seqloom.ops.support import dim_of_sizes, fit_width, sizes_like
from seqloom.tensor import Dim, Tensor, align, wrap
from seqloom.util import map_structure

T = TypeVar("T")


def gather_nested(s: T, *, indices: Tensor, dim_map: dict[Dim, Dim] | None = None) -> T:
    """Gather along ``indices.sparse_dim`` in every tensor of ``s`` that has it.

    A dim whose sizes run over it is replaced by a new one, in the tensors too. ``dim_map`` collects these, so that
    several calls agree on them.
    """
    axis, new_dims = indices.sparse_dim, {} if dim_map is None else dim_map
    if axis is None:
        raise DimError(f"gather_nested needs indices with a sparse dim, but got {indices}.")

    def gather_dim(dim: Dim) -> Dim:
        if dim not in new_dims and axis in dim.size_dims:
            new_dims[dim] = dim_of_sizes(gather(sizes_like(dim, indices), indices=indices), dim.name or "gathered")
        return new_dims.get(dim, dim)

    def gather_leaf(leaf: Any) -> Any:
        if isinstance(leaf, Dim):
            return gather_dim(leaf)
        if not isinstance(leaf, Tensor):
            return leaf
        for dim in leaf.dims:
            leaf = _with_dim(leaf, dim, gather_dim(dim))
        return gather(leaf, indices=indices) if axis in leaf.dims else leaf

    return map_structure(gather_leaf, s)


def _with_dim(tensor: Tensor, old: Dim, new: Dim) -> Tensor:
    """Rename a dim, and cut or pad its axis to the new width."""
    if old == new:
        return tensor
    layout, (raw,) = align(tensor, along=[old])
    return wrap(fit_width(tensor.backend, raw, layout.axis_of(old), new.width), layout.replace(old, new))
