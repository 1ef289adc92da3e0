"""Ordering the entries of a dim. Its padding comes after every real entry."""

import math
from collections.abc import Sequence

import numpy as np

from seqloom.backend import Array, Size
from seqloom.backend.dtypes import highest, is_float_dtype, lowest
from seqloom.errors import ArgumentError, DimError
from seqloom.ops.checks import one_of, require_at_least
from seqloom.ops.control_flow.loops import while_loop
from seqloom.ops.creation import zeros
from seqloom.ops.diagnosis import explained
from seqloom.ops.indexing import gather
from seqloom.ops.reduce import cumsum, reduce_sum
from seqloom.ops.support import dim_of_sizes, in_reverse_order, padding_met, result_dim, sizes_like, with_roles
from seqloom.tensor import Dim, Layout, Tensor, align, arrange, as_dims, binary, cast, fill_padding, where, wrap


def _argsort(source: Tensor, axis: Dim, descending: bool) -> Tensor:
    """The positions of ``axis`` in the order of their values, along that dim, which is last."""
    keys = in_reverse_order(source) if descending else source
    if met := padding_met(keys, [axis]):
        # NaN would be sorted behind the padding.
        keys = where(keys == keys, keys, math.inf) if is_float_dtype(keys.dtype) else keys
        keys = fill_padding(keys, met, highest(keys.dtype))
    layout = align(keys, along=[axis])[0].with_last([axis])
    order = keys.backend.argsort(arrange(keys, layout.axes))
    return wrap(order, Layout((*keys.remaining_dims(axis), axis), layout.axes, None, axis))


@explained
def sort(source: Tensor, *, axis: Dim, descending: bool = False, stable: bool = True) -> tuple[Tensor, Tensor, Dim]:
    """The sorted values, their int64 positions in ``axis``, and their new dim, which is last.

    Equal values keep their order whatever ``stable`` says.
    """
    order, out_dim = _argsort(source, axis, descending), axis.copy(same_as_self=False, description="sorted")
    indices = wrap(order.storage, order.layout.replace(axis, out_dim))
    values = gather(source, indices=indices, axis=axis).copy_transpose(indices.dims)
    feature_dim = out_dim if source.feature_dim == axis else source.feature_dim
    return with_roles(values, feature_dim, source.sparse_dim), indices, out_dim


@explained
def search_sorted(
    sorted_seq: Tensor, values: Tensor, *, axis: Dim, side: str = "left", out_dtype: str = "int32"
) -> Tensor:
    """Where each of ``values`` would go into a rising sequence: before its equals, or with "right" behind them."""
    comparison = "less" if one_of("side", side, ("left", "right")) == "left" else "less_equal"
    length, width = sizes_like(axis, values), axis.width

    def narrowed(state: tuple[Size, Tensor]) -> tuple[Size, Tensor]:
        """One step of a binary search. The result lies between ``count`` and ``count + span``."""
        span, count = state
        candidate = count + (span + 1) // 2
        entry = gather(sorted_seq, indices=candidate - 1, axis=axis, clip_to_valid=True)
        return span // 2, where(binary(comparison, entry, values) & (candidate <= length), candidate, count)

    others = [dim for dim in (*sorted_seq.remaining_dims(axis), *length.dims) if dim not in values.dims]
    count = zeros([*dict.fromkeys(others), *values.dims], dtype="int32", like=values)
    if isinstance(width, int):
        while width:
            width, count = narrowed((width, count))
    else:
        _, count = while_loop(lambda state: state[0] > 0, narrowed, (axis.get_dim_value_tensor(), count))
    result = cast(count, out_dtype)
    return with_roles(result, None, axis)


@explained
def top_k_mask(values: Tensor, *, axis: Dim, k: int | Tensor) -> Tensor:
    """True at the ``k`` largest entries of ``axis``, which comes last. Of equal ones, the first are taken."""
    return _ranks(_argsort(values, axis, descending=True), axis) < k


@explained
def top_p_mask(
    probs: Tensor, *, axis: Dim, p: float | Tensor, one_more: bool = True, min_tokens_to_keep: int = 1
) -> Tensor:
    """True at the largest entries of ``axis`` that add up to at most ``p``, and with ``one_more`` at the next one."""
    order = _argsort(probs, axis, descending=True)
    mass = cumsum(gather(probs, indices=order, axis=axis), spatial_dim=axis)
    return _ranks(order, axis) < binary("maximum", reduce_sum(mass <= p, axis=axis) + one_more, min_tokens_to_keep)


def _ranks(order: Tensor, axis: Dim) -> Tensor:
    """The place of each entry in a result of ``_argsort``."""
    return _argsort(order, axis, descending=False)


@explained
def top_k(
    source: Tensor,
    *,
    axis: Dim | Sequence[Dim],
    k: int | Tensor | None = None,
    k_dim: Dim | None = None,
    sorted: bool = True,
) -> tuple[Tensor, Tensor | list[Tensor], Dim]:
    """The ``k`` largest entries of ``axis``, largest first: their values, their indices and ``k_dim``, which is last.

    Several axes are searched jointly, and give a list of indices. Padding comes after every real entry. The result is
    in order whatever ``sorted`` says.
    """
    dims, backend = as_dims(axis), source.backend
    k_dim, met = _k_dim(k, k_dim), padding_met(source, dims)
    filled = fill_padding(source, met, lowest(source.dtype))
    layout = align(filled, along=source.dims if k_dim.need_masking() else dims)[0].with_last(dims)
    widths = [dim.width for dim in dims]
    entries, static = math.prod(widths), all(dim.is_static() for dim in (*dims, k_dim))
    if static and k_dim.width > entries:
        raise DimError(f"top_k cannot take {k_dim.width} of the {entries} entries of {', '.join(map(str, dims))}.")
    last = len(layout.axes) - len(dims)

    def in_rows(x: Tensor) -> Array:
        raw = arrange(x, layout.axes)
        raw = backend.reshape(raw, (*backend.shape(raw)[:last], entries))
        if static:
            return raw
        return backend.pad(raw, last, 0, backend.larger_size(k_dim.width - entries, 0), lowest(x.dtype))

    if filled is source:
        values, flat = backend.top_k(in_rows(source), k_dim.width)
    else:
        _, flat = backend.top_k(in_rows(_above_padding(source, met)), k_dim.width)
        values = backend.take_along(in_rows(filled), flat, last)
    kept = layout.without(dims)
    feature_dim = k_dim if layout.feature_dim in dims else layout.feature_dim
    result = Layout((*kept.dims, k_dim), (*kept.axes, k_dim), feature_dim, kept.sparse_dim)
    indices = []
    for dim, width in zip(dims[:0:-1], widths[:0:-1], strict=True):
        divisor = backend.full((), backend.larger_size(width, 1), "int64", source.device)
        indices.append(wrap(backend.binary("mod", flat, divisor), result.with_roles(None, dim)))
        flat = backend.binary("floordiv", flat, divisor)
    indices.append(wrap(flat, result.with_roles(None, dims[0])))
    return wrap(values, result), indices[0] if isinstance(axis, Dim) else indices[::-1], k_dim


def _k_dim(k: int | Tensor | None, given: Dim | None) -> Dim:
    if isinstance(k, Tensor):
        return result_dim(given, dim_of_sizes(k, "top-k"))
    if k is not None:
        require_at_least("k", k, 0)
        return result_dim(given, Dim(k, name="top-k"))
    if given is None:
        raise ArgumentError("top_k needs k or k_dim.")
    return given


def _above_padding(source: Tensor, dims: Sequence[Dim]) -> Tensor:
    """Values in the order of ``source``, among which even a real -inf is larger than the padding of ``dims``."""
    if is_float_dtype(source.dtype):
        dtype = "float64" if source.dtype == "float64" else "float32"
        floor: float = float(np.finfo(dtype).min)
    else:
        dtype, floor = "int64", lowest("int64") + 1
    return fill_padding(binary("maximum", cast(source, dtype), floor), dims, lowest(dtype))
