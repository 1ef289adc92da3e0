"""Collecting entries in bins: the counterpart of ``gather``."""

import math
from collections.abc import Sequence
from typing import Protocol

from seqloom.backend.dtypes import highest, lowest
from seqloom.errors import DimError
from seqloom.ops.checks import explain_labels, one_of, require_axes, require_integers
from seqloom.ops.diagnosis import explained
from seqloom.ops.indexing import gather
from seqloom.ops.support import (
    as_floats,
    broadcast,
    dim_of_width,
    is_masked,
    positions_like,
    renamed,
    sizes_like,
    with_roles,
)
from seqloom.switches import get_switches
from seqloom.tensor import (
    Dim,
    Layout,
    Operand,
    Tensor,
    arrange,
    as_dims,
    binary,
    cast,
    fill_padding,
    unary,
    where,
    wrap,
)
from seqloom.tensor.alignment import explain_failure, may_be_mistake
from seqloom.tensor.axes import calling_op

Dims = Dim | Sequence[Dim]

_MODES = ("sum", "max", "min", "mean", "logsumexp", "logmeanexp", "argmax")


class _Bins:
    """Entries and bins as two flat axes.

    Bin 0 never reaches a result. It gets what is ignored: the padding, and the entries that are not ``counted``.
    """

    def __init__(
        self,
        indices: Tensor,
        along: tuple[Dim, ...],
        out_dims: tuple[Dim, ...],
        *,
        use_mask: bool,
        counted: Tensor | None = None,
    ) -> None:
        self.indices, self.out_dims = indices, out_dims
        backend = self.backend = indices.backend
        masks = [size_dim for dim in (*indices.dims, *along) for size_dim in dim.size_dims]
        self.outer = tuple(dim for dim in dict.fromkeys((*indices.dims, *masks)) if dim not in along)
        self.entry_dims = (*self.outer, *along)
        outer_shape = [dim.width for dim in self.outer]
        self.shape = (*(dim.width for dim in out_dims), *outer_shape)
        self.entries = dim_of_width(math.prod(dim.width for dim in self.entry_dims), backend, "entries")
        self.bins = dim_of_width(math.prod(self.shape) + 1, backend, "bins")
        # The index is the outermost part of a bin's number, so one that is too large cannot reach another sequence.
        count = math.prod(outer_shape)
        offsets = backend.reshape(backend.arange(count, "int32", indices.device), outer_shape)
        stride = backend.full((), count, "int32", indices.device)
        numbers = cast(indices, "int32") * stride + wrap(offsets + 1, Layout.padded(self.outer))
        numbers = numbers if counted is None else where(counted, numbers, 0)
        for dim in self.entry_dims:
            if dim.need_masking() and (use_mask or dim in self.outer):
                numbers = where(dim.get_mask(like=numbers), numbers, 0, broadcast=True)
        self.numbers = self.flat(numbers)

    def flat(self, x: Tensor) -> Tensor:
        """``x`` with one axis for the entries."""
        rest = tuple(dim for dim in x.dims if dim not in self.entry_dims)
        axes = (*self.entry_dims, *rest)
        raw = broadcast(self.backend, arrange(x, axes), axes, x.dims)
        raw = self.backend.reshape(raw, (self.entries.width, *self.backend.shape(raw)[len(self.entry_dims) :]))
        return wrap(raw, Layout.padded((self.entries, *rest)))

    def collect(self, op: str, flat: Tensor) -> Tensor:
        """Combine the entries of each bin."""
        try:
            raw = self.backend.scatter(op, arrange(flat, flat.dims), self.numbers.storage, self.bins.width)
        except Exception as error:
            if may_be_mistake(error):
                explain_failure(flat, self.numbers)
                explain_labels(fill_padding(self.indices, self.indices.dims, 0), Dim._product(self.out_dims))
            raise
        return wrap(raw, Layout.padded((self.bins, *flat.dims[1:])))

    def spread(self, binned: Tensor) -> Tensor:
        """For each entry, the value of its bin."""
        return gather(binned, indices=self.numbers, axis=self.bins)

    def counts(self) -> Tensor:
        """How many entries each bin has."""
        return self.collect("sum", self.numbers * 0 + 1)

    def shaped(self, binned: Tensor) -> Tensor:
        """The bins with their own dims."""
        rest = binned.dims[1:]
        raw = self.backend.slice(arrange(binned, binned.dims), 0, 1, self.bins.width)
        raw = self.backend.reshape(raw, (*self.shape, *self.backend.shape(raw)[1:]))
        return wrap(raw, Layout((*self.outer, *self.out_dims, *rest), (*self.out_dims, *self.outer, *rest)))


@explained
def scatter(
    source: Tensor,
    *,
    indices: Tensor,
    indices_dim: Dims,
    mode: str = "sum",
    fill_value: Operand | None = None,
    out_dim: Dims | None = None,
    use_mask: bool | None = None,
) -> Tensor:
    """Combine the entries of ``indices_dim`` in the bins of ``out_dim``, by default the indices' sparse dim.

    ``mode`` is "sum", "max", "min", "mean", "logsumexp", "logmeanexp" or "argmax". The result has ``[the indices' other
    dims, out_dim, the rest]``. Bins that get nothing hold ``fill_value``: by default what the reduction gives for an
    empty sequence, and -1 for "argmax". Padded indices are ignored unless ``use_mask`` is false.
    """
    one_of("mode", mode, _MODES)
    require_integers("indices", indices)
    along, out_dim = as_dims(indices_dim), out_dim or indices.sparse_dim
    if out_dim is None:
        raise DimError(f"{calling_op()} needs an out_dim, because the indices {indices} have no sparse dim.")
    require_axes("the tensor of indices", indices, *(dim for dim in along if dim not in source.dims))
    source = source if mode in ("max", "min", "sum", "argmax") else as_floats(source)
    labels = along[0] if mode == "argmax" else source.sparse_dim
    source = cast(source, "int32") if source.dtype == "bool" and mode in ("sum", "argmax") else source
    empty = {"sum": 0, "mean": 0, "min": highest(source.dtype)}.get(mode, lowest(source.dtype))
    use_mask = is_masked("scatter", use_mask) if mode in ("sum", "max", "min", "mean") else use_mask is not False
    if use_mask and mode != "argmax" and not get_switches().scatter_masking:
        # The older behaviour: padded entries count, with the fill value.
        source, use_mask = fill_padding(source, along, empty if fill_value is None else fill_value), False
    elif use_mask:  # Collecting over the batch meets the padding of time too.
        met = [dim for dim in source.dims if dim not in (*along, *indices.dims) and set(dim.size_dims) & set(along)]
        source = fill_padding(source, met, empty)
    bins = _Bins(indices.to_device(source.device), along, as_dims(out_dim), use_mask=use_mask)
    result = bins.shaped(_combine(bins, bins.flat(source), mode, along))
    if fill_value is not None or mode not in ("sum", "mean"):
        fill_value = fill_value if fill_value is not None else -1 if mode == "argmax" else empty
        result = where(bins.shaped(bins.counts()) > 0, result, fill_value, broadcast=True)
    return with_roles(result, None, labels)


def _combine(bins: _Bins, entries: Tensor, mode: str, along: tuple[Dim, ...]) -> Tensor:
    """The result for each bin that has entries."""
    if mode in ("sum", "max", "min"):
        return bins.collect(mode, entries)
    if mode == "mean":
        return bins.collect("sum", entries) / binary("maximum", bins.counts(), 1)
    peak = bins.collect("max", wrap(entries.backend.stop_gradient(entries.storage), entries.layout))
    if mode == "argmax":
        if len(along) != 1:
            raise DimError(
                f"{calling_op()} gives positions in one indices_dim, but got {len(along)}. Merge them first."
            )
        positions = bins.flat(positions_like(along[0], entries))
        return bins.collect("min", where(entries < bins.spread(peak), highest("int32"), positions))
    peak = where(unary("is_finite", peak), peak, 0.0)
    total = bins.collect("sum", unary("exp", entries - bins.spread(peak)))
    if mode == "logmeanexp":
        total = total / binary("maximum", bins.counts(), 1)
    # The log of 0 is selected and not computed, because its gradient would be NaN.
    return where(total == 0, -math.inf, unary("log", where(total == 0, 1.0, total)) + peak)


def count_positions(positions: Tensor, counted: Tensor | bool, along: Dim, out_dim: Dim) -> Tensor:
    """How often each position of ``out_dim`` occurs ``along`` a dim where ``counted`` holds. Others are dropped."""
    inside = (positions < sizes_like(out_dim, positions)) & counted
    bins = _Bins(where(inside, positions, 0), (along,), (out_dim,), use_mask=True, counted=inside)
    return bins.shaped(bins.counts())


class Scatter(Protocol):
    """The type of the ``scatter_...`` functions."""

    def __call__(
        self,
        source: Tensor,
        *,
        indices: Tensor,
        indices_dim: Dims,
        fill_value: Operand | None = None,
        out_dim: Dims | None = None,
    ) -> Tensor: ...


def _with_mode(mode: str) -> Scatter:
    def function(
        source: Tensor,
        *,
        indices: Tensor,
        indices_dim: Dims,
        fill_value: Operand | None = None,
        out_dim: Dims | None = None,
    ) -> Tensor:
        return scatter(
            source, indices=indices, indices_dim=indices_dim, mode=mode, fill_value=fill_value, out_dim=out_dim
        )

    return renamed(function, f"scatter_{mode}", f'``scatter`` with the mode "{mode}".')


scatter_mean = _with_mode("mean")
scatter_logsumexp = _with_mode("logsumexp")
scatter_logmeanexp = _with_mode("logmeanexp")


@explained
def scatter_argmax(
    source: Tensor, *, indices: Tensor, indices_dim: Dims, invalid_idx: int | None = -1, out_dim: Dims | None = None
) -> Tensor:
    """The int32 position in ``indices_dim`` of each bin's first largest entry, or ``invalid_idx`` if it has none."""
    return scatter(
        source, indices=indices, indices_dim=indices_dim, mode="argmax", fill_value=invalid_idx, out_dim=out_dim
    )
