"""Reductions and normalisations along dims. All of them skip the padding unless ``use_mask`` is false."""

import math
from collections.abc import Sequence
from typing import Protocol

from seqloom.backend import Scalar
from seqloom.backend.dtypes import FLOAT, HALF_PRECISION, KINDS, highest, lowest
from seqloom.errors import ArgumentError, DimError
from seqloom.ops.checks import feature_dim_of, one_of, require_at_least
from seqloom.ops.diagnosis import explained, wrong_type
from seqloom.ops.reshaping import split_dims
from seqloom.ops.support import as_floats, in_reverse_order, may_be_zero, padding_met, renamed, result_dim, with_roles
from seqloom.switches import get_switches
from seqloom.tensor import (
    Dim,
    Layout,
    Tensor,
    align,
    as_dims,
    binary,
    cast,
    count_elements,
    fill_padding,
    unary,
    unpacked,
    wrap,
)

Axes = Dim | Sequence[Dim]

_MODES = ("sum", "max", "min", "mean", "logsumexp", "logmeanexp", "any", "all", "argmax", "argmin")


@explained
def reduce(source: Tensor, *, mode: str, axis: Axes, use_mask: bool = True, distributed: bool = False) -> Tensor:
    """Remove ``axis`` by the reduction ``reduce_MODE``. A ``distributed`` sum or mean covers all processes of a run."""
    dims = as_dims(axis)
    if distributed:
        return _over_processes(source, mode, dims, use_mask)
    if one_of("mode", mode, _MODES) in ("argmax", "argmin"):
        return _best_index(source, mode, dims, use_mask)
    if mode in ("any", "all"):
        source = cast(source, "bool")
    elif KINDS[source.dtype] < FLOAT and mode not in ("max", "min"):
        source = cast(source, "int64") if mode == "sum" else as_floats(source)
    if not dims:
        return source
    masked = padding_met(source, dims) if use_mask else []
    if mode == "mean" and (masked or any(dim in source.dims and may_be_zero(dim.width) for dim in dims)):
        return _counted_mean(source, dims, masked)
    if mode == "logmeanexp":
        count = _count(source, dims, masked)
        total = _reduce(source, "logsumexp", dims, masked)
        return total - (math.log(count) if isinstance(count, int) else unary("log", cast(count, source.dtype)))
    return _reduce(source, mode, dims, masked)


def _over_processes(source: Tensor, mode: str, dims: tuple[Dim, ...], use_mask: bool) -> Tensor:
    if mode not in ("sum", "mean"):
        raise ArgumentError(f'only the modes "sum" and "mean" can be distributed, not {mode!r}.')
    wide = cast(source, "float32") if source.dtype in HALF_PRECISION else source
    total = unpacked(reduce(wide, mode="sum", axis=dims, use_mask=use_mask))
    total = wrap(source.backend.sum_over_processes(total.storage), total.layout)
    if mode == "mean":
        total = total / binary("maximum", _joint_count(source, dims, use_mask), 1)
    return total if wide is source else cast(total, source.dtype)


def _joint_count(source: Tensor, dims: tuple[Dim, ...], use_mask: bool) -> Tensor:
    """How many elements go into each result, in all processes together."""
    return _over_processes(_ones(source, dims, padding_met(source, dims)), "sum", dims, use_mask)


def _ones(source: Tensor, dims: tuple[Dim, ...], masked: list[Dim]) -> Tensor:
    layout = Layout.padded(tuple(dim for dim in source.dims if dim in dims or dim in masked))
    return wrap(source.backend.full(layout.shape(), 1, "int32", source.device), layout)


def _neutral(mode: str, dtype: str) -> Scalar:
    return highest(dtype) if mode in ("min", "all") else lowest(dtype)


def _reduce(source: Tensor, mode: str, dims: tuple[Dim, ...], masked: list[Dim]) -> Tensor:
    layout, backend = source.layout, source.backend
    packing = layout.packing
    if packing is not None and packing.batch in dims and packing.time in dims:
        others = [dim for dim in dims if dim not in packing._parts()]
        layout, (raw,) = align(source)
        raw = packing.without_filler(backend, raw, 0 if mode == "sum" else _neutral(mode, source.dtype))
        axes = [0, *layout.axes_of(others)]
        layout = layout.unpacked()
    else:
        if masked:
            source = fill_padding(source, masked, 0 if mode == "sum" else _neutral(mode, source.dtype))
        layout, (raw,) = align(source, along=dims)
        axes = layout.axes_of(dims)
    if mode == "logsumexp":
        raw = backend.logsumexp(raw, axes)
    else:
        raw = backend.mean(raw, axes) if mode == "mean" else backend.reduce(mode, raw, axes)
    layout = layout.without(dims)
    if layout.feature_dim is not None or layout.sparse_dim is not None:
        layout = layout.with_roles(None, layout.sparse_dim if mode in ("max", "min", "sum") else None)
    return wrap(raw, layout)


def _count(source: Tensor, dims: tuple[Dim, ...], masked: list[Dim]) -> int | Tensor:
    """How many elements go into each result, but at least 1: the mean of nothing is 0."""
    if all(dim in dims for dim in masked):
        count = count_elements(dims, backend=source.backend, device=source.device, use_mask=bool(masked))
    else:
        count = _reduce(_ones(source, dims, masked), "sum", dims, masked)
    return max(count, 1) if isinstance(count, int) else binary("maximum", count, 1)


def _counted_mean(source: Tensor, dims: tuple[Dim, ...], masked: list[Dim]) -> Tensor:
    """The mean where the backend's would count padding, or divide by 0. Half precision cannot hold every sum."""
    if source.dtype in HALF_PRECISION:
        return cast(_counted_mean(cast(source, "float32"), dims, masked), source.dtype)
    return _reduce(source, "sum", dims, masked) / _count(source, dims, masked)


def _best_index(source: Tensor, mode: str, dims: tuple[Dim, ...], use_mask: bool) -> Tensor:
    if len(dims) != 1:
        raise DimError(f"reduce_{mode} works along one dim, but got {len(dims)}. Use sl.top_k, or merge them first.")
    source = cast(source, "int32") if source.dtype in ("bool", "uint8") else source
    source = in_reverse_order(source) if mode == "argmin" else source
    if use_mask:
        source = fill_padding(source, padding_met(source, dims), lowest(source.dtype))
    layout, (raw,) = align(source, along=dims)
    backend, axis = source.backend, layout.axis_of(dims[0])
    if may_be_zero(backend.shape(raw)[axis]):
        raw = backend.pad(raw, axis, 0, 1, lowest(source.dtype))
    return wrap(backend.argmax(raw, axis), layout.without(dims).with_roles(None, dims[0]))


class Reduction(Protocol):
    """The type of the ``reduce_...`` functions."""

    def __call__(self, source: Tensor, *, axis: Axes, use_mask: bool = True) -> Tensor: ...


def _reduction(mode: str, doc: str) -> Reduction:
    def function(source: Tensor, *, axis: Axes, use_mask: bool = True) -> Tensor:
        return reduce(source, mode=mode, axis=axis, use_mask=use_mask)

    return renamed(function, f"reduce_{mode}", doc)


@explained
def reduce_sum(source: Tensor, *, axis: Axes, use_mask: bool = True, distributed: bool = False) -> Tensor:
    """The sum over ``axis``, and if ``distributed`` over all processes. That of integers is int64."""
    return reduce(source, mode="sum", axis=axis, use_mask=use_mask, distributed=distributed)


def reduce_mean(source: Tensor, *, axis: Axes, use_mask: bool = True) -> Tensor:
    """The mean of the real elements of ``axis``. An empty sequence gives 0."""
    common = use_mask and isinstance(source, Tensor) and source.layout.ragged() == [axis]
    if not common or (dtype := source.dtype) not in ("float32", "float64"):
        return reduce(source, mode="mean", axis=axis, use_mask=use_mask)
    # The mean over the one ragged dim is by far the most common, so its divisor is cached, ready to broadcast.
    assert isinstance(axis, Dim)
    source, backend = fill_padding(source, (axis,), 0), source.backend
    total, layout = backend.reduce("sum", source.storage, (source.layout.axis_of(axis),)), source.layout.replace(axis)
    counts = axis._current_lengths().divisor(layout.axes, dtype, backend, backend.device(total))
    layout = layout if layout.feature_dim is None else layout.with_roles(None, None)
    return wrap(backend.binary("truediv", total, counts), layout)


reduce_max = _reduction("max", "The maximum over ``axis``. An empty sequence gives the dtype's lowest value.")
reduce_min = _reduction("min", "The minimum over ``axis``. An empty sequence gives the dtype's highest value.")
reduce_logsumexp = _reduction("logsumexp", "``log(sum(exp(source)))`` over ``axis``. An empty sequence gives -inf.")
reduce_logmeanexp = _reduction("logmeanexp", "``log(mean(exp(source)))`` over ``axis``.")
reduce_any = _reduction("any", "Whether any element of ``axis`` is true.")
reduce_all = _reduction("all", "Whether all elements of ``axis`` are true.")
reduce_argmax = _reduction("argmax", "The first position of the maximum, as int64 labels of ``axis``.")
reduce_argmin = _reduction("argmin", "The first position of the minimum, as int64 labels of ``axis``.")


@explained
def reduce_out(source: Tensor, *, mode: str, num_pieces: int, out_dim: Dim | None = None) -> Tensor:
    """Reduce each group of ``num_pieces`` neighbouring features, as maxout does. The groups are the new feature dim."""
    require_at_least("num_pieces", num_pieces, 1)
    pieces, features = Dim(num_pieces, name="pieces"), feature_dim_of(source)
    out_dim = result_dim(out_dim, features // num_pieces)
    result = reduce(split_dims(source, axis=features, dims=(out_dim, pieces)), mode=mode, axis=pieces)
    return with_roles(result, out_dim, result.sparse_dim)


@explained
def cumsum(source: Tensor, *, spatial_dim: Dim) -> Tensor:
    """The sum up to and with each position of ``spatial_dim``. Bools are counted in int32."""
    source = cast(source, "int32") if source.dtype == "bool" else source
    # The dim's own padding comes after every real position.
    source = fill_padding(source, [dim for dim in padding_met(source, [spatial_dim]) if dim != spatial_dim], 0)
    layout, (raw,) = align(source, along=[spatial_dim])
    return wrap(source.backend.cumsum(raw, layout.axis_of(spatial_dim)), layout)


def softmax(a: Tensor, *, axis: Dim, use_mask: bool = True) -> Tensor:
    """Normalise scores to probabilities along ``axis``. Its padding gets 0."""
    return _normalise(a, axis, use_mask, log=False)


def log_softmax(a: Tensor, *, axis: Dim, use_mask: bool = True) -> Tensor:
    """Normalise scores to log-probabilities along ``axis``. Its padding gets -inf."""
    return _normalise(a, axis, use_mask, log=True)


def _normalise(scores: Tensor, axis: Dim, use_mask: bool, *, log: bool) -> Tensor:
    if not isinstance(scores, Tensor):
        raise wrong_type("the scores", scores, Tensor)
    if not isinstance(axis, Dim):
        raise wrong_type("axis", axis, Dim)
    if KINDS[scores.dtype] < FLOAT:
        scores = as_floats(scores)
    dims = (axis,)
    masked = padding_met(scores, dims) if use_mask else []
    # Nothing but -inf would give NaN, so where all of the axis may be padding, that is low but finite.
    empty = masked and (masked != [axis] or not axis._current_lengths().shortest)
    if masked:
        scores = fill_padding(scores, masked, (-6e4 if scores.dtype == "float16" else -1e38) if empty else -math.inf)
    layout, (raw,) = align(scores, along=dims)
    kernel = scores.backend.log_softmax if log else scores.backend.softmax
    result = wrap(kernel(raw, layout.axis_of(axis)), layout)
    return fill_padding(result, masked, -math.inf if log else 0.0) if empty else result


@explained
def moments(
    x: Tensor,
    axis: Axes,
    *,
    use_mask: bool = True,
    correction: float | Tensor = 0,
    distributed: bool = False,
    compute_dtype: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The mean and the variance over ``axis``. The variance divides by the count minus ``correction``.

    They are computed in ``compute_dtype``, and for half-precision input by default in float32. ``distributed`` ones
    cover all processes of a run.
    """
    dims, switches = as_dims(axis), get_switches()
    if compute_dtype is None and x.dtype in HALF_PRECISION and switches.moments_in_float32:
        compute_dtype = "float32"
    x = cast(x, compute_dtype or x.dtype)
    mask_mean = use_mask or not switches.moments_unmasked_mean
    mean = reduce(x, mode="mean", axis=dims, use_mask=mask_mean, distributed=distributed)
    centred = x - mean
    variance = reduce(centred * centred, mode="mean", axis=dims, use_mask=use_mask, distributed=distributed)
    if isinstance(correction, Tensor) or correction:
        masked = padding_met(x, dims) if use_mask else []
        count = _joint_count(x, dims, use_mask) if distributed else _count(x, dims, masked)
        variance = cast(variance * (count / (count - correction)), variance.dtype)
    return mean, variance


@explained
def normalize(a: Tensor, *, axis: Axes, epsilon: float = 1e-6) -> Tensor:
    """``(a - mean) / sqrt(variance + epsilon)``, with the ``moments`` over ``axis``."""
    mean, variance = moments(a, axis)
    result = (a - mean) * unary("rsqrt", variance + epsilon)
    return cast(result, a.dtype) if a.dtype in HALF_PRECISION else result
