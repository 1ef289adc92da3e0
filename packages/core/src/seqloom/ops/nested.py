"""The ops of ``seqloom.nested``, which says how they treat dims."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from seqloom.errors import ArgumentError, DimError
from seqloom.ops.diagnosis import explained
from seqloom.ops.indexing import gather, masked_scatter, masked_select
from seqloom.ops.support import dim_of_sizes, fit_width, sizes_like
from seqloom.tensor import Dim, Tensor, align, as_dims, where, wrap
from seqloom.tensor.axes import calling_op
from seqloom.util import map_structure

T = TypeVar("T")
DimMap = dict[Dim, Dim]


@explained
def gather_nested(s: T, *, indices: Tensor, dim_map: DimMap | None = None) -> T:
    """Gather along ``indices.sparse_dim`` in everything that has it."""
    axis = indices.sparse_dim
    if axis is None:
        raise DimError(f"gather_nested needs indices with a sparse dim, but got {indices}.")
    return _reindex(s, [axis], lambda x: gather(x, indices=indices), indices, {} if dim_map is None else dim_map)


@explained
def masked_select_nested(
    s: T,
    *,
    mask: Tensor,
    mask_cpu: Tensor | None = None,
    dims: Sequence[Dim],
    out_dim: Dim | None = None,
    dim_map: DimMap | None = None,
) -> tuple[T, Dim, DimMap]:
    """``masked_select`` in everything that has one of ``dims``. Also gives the selection's dim, and the ``dim_map``.

    ``mask_cpu`` is the same mask on the host, which saves reading sizes back from the device.
    """
    dims, dim_map, on_host = as_dims(dims), {} if dim_map is None else dim_map, mask if mask_cpu is None else mask_cpu
    _, selected = masked_select(on_host, mask=on_host, dims=dims, out_dim=out_dim)

    def select(x: Tensor) -> Tensor:
        return masked_select(x, mask=_beside(x, mask, on_host), dims=dims, out_dim=selected)[0]

    return _reindex(s, dims, select, on_host, dim_map), selected, dim_map


@explained
def masked_scatter_nested(
    s: T,
    backup: T,
    *,
    mask: Tensor,
    mask_cpu: Tensor | None = None,
    dims: Sequence[Dim],
    in_dim: Dim,
    masked_select_dim_map: DimMap,
    masked_scatter_dim_map: DimMap | None = None,
) -> T:
    """The inverse of ``masked_select_nested``: ``s`` where the mask is true, and ``backup`` elsewhere.

    A dim comes back as the original one if the backup has the dim that it was selected from.
    """
    on_host = mask if mask_cpu is None else mask_cpu

    def scatter(x: Tensor, other: Tensor) -> Tensor:
        chosen = _beside(x, mask, on_host)
        if in_dim not in x.dims:
            return where(chosen, x, other, broadcast=True)
        return masked_scatter(x, other, mask=chosen, dims=dims, in_dim=in_dim)

    originals = {(selected, original): original for original, selected in masked_select_dim_map.items()}
    return _merge(s, backup, scatter, on_host, originals, masked_scatter_dim_map)


@explained
def mask_nested(
    s: T,
    *,
    mask: Tensor,
    mask_cpu: Tensor | None = None,
    mask_value: Any,
    dim_map: DimMap | None = None,
    allow_dim_extension: bool = True,
) -> T:
    """``s`` where the mask is true, and elsewhere ``mask_value``: a structure like it, or one number for all tensors.

    Without ``allow_dim_extension``, what lacks a dim of the mask is not masked, and so does not gain that dim.
    """
    on_host = mask if mask_cpu is None else mask_cpu
    if isinstance(mask_value, int | float):
        number = mask_value
        mask_value = map_structure(lambda leaf: number if isinstance(leaf, Tensor) else leaf, s)

    def choose(x: Tensor, other: Any) -> Tensor:
        needed = (*mask.dims, *getattr(other, "dims", ()))
        if not allow_dim_extension and any(dim not in x.dims for dim in needed):
            return x
        return where(_beside(x, mask, on_host), x, other, broadcast=True)

    return _merge(s, mask_value, choose, on_host, {}, dim_map)


@explained
def where_nested(x: T, y: T, *, condition: Tensor, condition_cpu: Tensor | None = None) -> T:
    """``x`` where the condition holds, and elsewhere ``y``."""
    return mask_nested(x, mask=condition, mask_cpu=condition_cpu, mask_value=y)


def _beside(x: Tensor, mask: Tensor, on_host: Tensor) -> Tensor:
    """The mask on the device of ``x``."""
    return on_host if x.device == on_host.device else mask.to_device(x.device)


def _reindex(s: T, axes: Sequence[Dim], pick: Callable[[Tensor], Tensor], like: Tensor, dim_map: DimMap) -> T:
    """Apply ``pick`` to the tensors that have one of ``axes``, and to the sizes of dims, placed as ``like`` is."""

    def new_dim(dim: Dim) -> Dim:
        if dim.dimension is None and dim not in dim_map and dim not in axes and not set(axes).isdisjoint(dim.size_dims):
            dim_map[dim] = dim_of_sizes(pick(sizes_like(dim, like)), dim.name or "picked")
        return dim_map.get(dim, dim)

    def new_leaf(leaf: Any) -> Any:
        if isinstance(leaf, Dim):
            return new_dim(leaf)
        if not isinstance(leaf, Tensor):
            return leaf
        dims = leaf.dims
        leaf = leaf if set(axes).isdisjoint(dims) else pick(leaf)
        for dim in dims:
            leaf = leaf if dim in axes else _with_dim(leaf, dim, new_dim(dim))
        return leaf

    return map_structure(new_leaf, s)


def _merge(
    first: T,
    second: Any,
    choose: Callable[[Tensor, Any], Tensor],
    like: Tensor,
    merged: dict[tuple[Dim, Dim], Dim],
    dim_map: DimMap | None,
) -> T:
    """Apply ``choose`` to corresponding tensors, and to the sizes of corresponding dims.

    ``merged`` holds the pairs of dims whose replacement is known, and gains the others.
    """
    dim_map = {} if dim_map is None else dim_map
    unmerged: set[Dim] = set()

    def merge_dims(a: Any, b: Any) -> None:
        if not isinstance(a, Dim):
            return
        if not isinstance(b, Dim):
            raise _no_choice(a, b)
        if a == b or (a, b) in merged:
            return
        if a in dim_map and dim_map[a] == dim_map.get(b):
            merged[a, b] = dim_map[a]
        elif a.is_static() and a.dimension == b.dimension:
            merged[a, b] = a
        elif (sizes := choose(own := sizes_like(a, like), sizes_like(b, like))) is own:
            unmerged.add(a)
        else:
            merged[a, b] = dim_map[a] = dim_map[b] = dim_of_sizes(sizes, a.name or "merged")

    def merge_leaves(a: Any, b: Any) -> Any:
        if a is b:
            return a
        if isinstance(a, Dim):
            return merged.get((a, b), a)
        if not isinstance(a, Tensor):
            if isinstance(b, Tensor) or a != b:
                raise _no_choice(a, b)
            return a
        for (own, other), dim in merged.items() if isinstance(b, Tensor) else ():
            if own in a.dims and other in b.dims:
                a, b = _with_dim(a, own, dim), _with_dim(b, other, dim)
        return choose(a, b) if unmerged.isdisjoint(a.dims) else a

    map_structure(merge_dims, first, second)
    return map_structure(merge_leaves, first, second)


def _no_choice(a: Any, b: Any) -> ArgumentError:
    return ArgumentError(f"{calling_op()} can only choose between tensors or dims, but got {a!r} and {b!r}.")


def _with_dim(tensor: Tensor, old: Dim, new: Dim) -> Tensor:
    """Rename a dim, and cut or pad its axis to the new width."""
    if old == new:
        return tensor
    layout, (raw,) = align(tensor, along=[old])
    return wrap(fit_width(tensor.backend, raw, layout.axis_of(old), new.width), layout.replace(old, new))
