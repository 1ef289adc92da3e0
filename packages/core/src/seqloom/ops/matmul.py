"""Products that sum over dims."""

import math
from collections.abc import Sequence

from seqloom.backend.dtypes import HALF_PRECISION
from seqloom.errors import DTypeError
from seqloom.ops.indexing import gather
from seqloom.ops.support import explain_labels, require_integers
from seqloom.switches import get_switches
from seqloom.tensor import Dim, Layout, Tensor, arrange, as_dims, auto_packed, cast, fill_padding, unpacked, wrap
from seqloom.tensor.alignment import explain_failure
from seqloom.tensor.axes import axis_of, calling_op, missing_dim
from seqloom.tensor.elementwise import common_dtype


def matmul(a: Tensor, b: Tensor, *, reduce: Dim | Sequence[Dim], use_mask: bool = True) -> Tensor:
    """Multiply, and sum over ``reduce``. The result has ``[shared dims, a's others, b's others]``.

    Padding of a reduced dim is skipped. Labels of a reduced dim count as one-hot vectors.
    """
    reduced = as_dims(reduce)
    for labels, table in ((a, b), (b, a)):
        if reduced == (labels.sparse_dim,) and reduced[0] not in labels.dims:
            picked = gather(table, indices=labels, axis=reduced[0])
            return picked.copy_transpose(
                _result_dims(*(x.remaining_dims(reduced if x is table else ()) for x in (a, b)))
            )
    for holder, operand in (("the left operand", a), ("the right operand", b)):
        for dim in reduced:
            if dim not in operand.dims:
                raise missing_dim(dim, operand.dims, holder)
    if use_mask:
        # Summing over the batch meets the padding of time too.
        ragged = {*a.layout.ragged(), *b.layout.ragged()}
        masked = [dim for dim in ragged if dim in reduced or not set(reduced).isdisjoint(dim.size_dims)]
        if masked:
            a, b = (fill_padding(x, [dim for dim in x.dims if dim in masked], 0) for x in (a, b))
    dtype, b = common_dtype([a, b]), unpacked(b)
    if a.layout.packing is not None and (b.layout.ragged() or set(a.dims) & set(b.remaining_dims(reduced))):
        a = unpacked(a)
    if a.layout.packing is not None and set(reduced) & set(a.layout.packing.unpacked()):
        a = unpacked(a)
    for dim in reduced:
        if a.dims.count(dim) > 1 or b.dims.count(dim) > 1:
            return _with_distinct_dim(a, b, reduced, dim)
    left, right = a.layout.without(reduced), b.layout.without(reduced)
    shared = tuple(dim for dim in left.axes if dim in right.axes)
    rows, columns = (tuple(dim for dim in side.axes if dim not in shared) for side in (left, right))
    backend = a.backend

    def matrices(x: Tensor, outer: tuple[Dim, ...], inner: tuple[Dim, ...]) -> tuple[object, Sequence[object]]:
        raw = arrange(cast(x, dtype), (*shared, *outer, *inner))
        shape, cut = backend.shape(raw), len(shared) + len(outer)
        sizes = (*shape[: len(shared)], math.prod(shape[len(shared) : cut]), math.prod(shape[cut:]))
        return backend.reshape(raw, sizes), shape

    try:
        (x, x_shape), (y, y_shape) = matrices(a, rows, reduced), matrices(b, reduced, columns)
        product = backend.matmul(x, y)
    except Exception:
        explain_failure(a, b)
        raise
    shape = (*x_shape[: len(shared) + len(rows)], *y_shape[len(shared) + len(reduced) :])
    return wrap(
        backend.reshape(product, shape), Layout(_result_dims(left.dims, right.dims), (*shared, *rows, *columns))
    )


dot = matmul


def _with_distinct_dim(a: Tensor, b: Tensor, reduced: tuple[Dim, ...], dim: Dim) -> Tensor:
    """``matmul`` of masked operands, one of which has ``dim`` twice. The axis that lookups find gets another dim."""
    distinct = Dim(dim.dimension, name=dim.name)
    a, b = (wrap(x.storage, x.layout.replace(dim, distinct)) for x in (a, b))
    return matmul(a, b, reduce=[distinct if own == dim else own for own in reduced], use_mask=False)


def _result_dims(left: Sequence[Dim], right: Sequence[Dim]) -> tuple[Dim, ...]:
    shared = [dim for dim in left if dim in right]
    return (*shared, *(dim for dim in (*left, *right) if dim not in shared))


def linear(source: Tensor, weight: Tensor, bias: Tensor | None, *, in_dim: Dim, out_dim: Dim) -> Tensor:
    """``source . weight + bias`` at each position, with ``out_dim`` as the last dim and the feature dim.

    This is where a padded tensor becomes a packed one, if that pays.
    """
    if in_dim not in source.layout.dims and source.sparse_dim == in_dim:
        rows = embedding(source, weight, in_dim=in_dim, out_dim=out_dim)
        return rows if bias is None else rows + bias
    if source.layout.packing is None:
        source = auto_packed(source, in_dim.width * out_dim.width)
    layout, backend, matrix = source.layout.with_last((in_dim,)), source.backend, weight.storage
    if weight.layout.axes[0] != in_dim:
        matrix = weight.backend.transpose(matrix, (1, 0))
    raw = arrange(source, layout.axes)
    if raw.dtype != matrix.dtype and source.dtype not in HALF_PRECISION and weight.dtype not in HALF_PRECISION:
        explain_mismatch(source, weight)
    try:
        raw = backend.linear(raw, matrix, None if bias is None else bias.storage)
    except Exception:
        explain_mismatch(source, weight)
        raise
    if bias is not None and raw.dtype != matrix.dtype and not get_switches().module_output_keeps_dtype:
        raw = backend.cast(raw, bias.dtype)
    dims = axes = (*layout.axes[:-1], out_dim)
    if layout.dims != layout.axes:
        place = axis_of(layout.dims, in_dim)
        dims = (*layout.dims[:place], *layout.dims[place + 1 :], out_dim)
    return wrap(raw, Layout(dims, axes, out_dim))


def explain_mismatch(source: Tensor, weight: Tensor) -> None:
    """``explain_failure`` for a layer, whose input must also have the dtype of its weights."""
    explain_failure(source, weight)
    if source.dtype != weight.dtype:
        message = f"{calling_op()} has {weight.dtype} weights, but got {source}. Convert it with sl.cast."
        raise DTypeError(message) from None


def embedding(labels: Tensor, weight: Tensor, *, in_dim: Dim, out_dim: Dim) -> Tensor:
    """The row of ``weight`` for each label, with ``out_dim`` as the last dim and the feature dim. It may pack."""
    require_integers("labels", labels)
    # A lookup costs little itself, but the layers behind it are at least this large.
    labels = auto_packed(labels if labels.dtype == "int64" else cast(labels, "int32"), out_dim.width**2)
    if labels.layout.packing is None:
        labels = fill_padding(labels, labels.dims, 0)
    layout, table = labels.layout, weight.storage
    if weight.layout.axis_of(in_dim):
        table = weight.backend.transpose(table, (1, 0))
    try:
        raw = weight.backend.embedding(table, labels.storage)
    except Exception:
        explain_failure(labels, weight)
        explain_labels(labels, in_dim)
        raise
    return wrap(raw, Layout((*layout.dims, out_dim), (*layout.axes, out_dim), out_dim))
