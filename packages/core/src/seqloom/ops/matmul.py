"""Products that sum over dims."""

import math
from collections.abc import Sequence

from seqloom.backend import Array, Shape
from seqloom.ops.checks import require_axes
from seqloom.ops.diagnosis import explained
from seqloom.ops.indexing import gather
from seqloom.ops.support import padding_met
from seqloom.tensor import Dim, Layout, Tensor, arrange, as_dims, cast, fill_padding, unpacked, wrap
from seqloom.tensor.alignment import explain_failure, may_be_mistake
from seqloom.tensor.elementwise import common_dtype


@explained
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
    require_axes("the left operand", a, *reduced)
    require_axes("the right operand", b, *reduced)
    if use_mask:
        a, b = (fill_padding(x, padding_met(x, reduced), 0) for x in (a, b))
    dtype, b = common_dtype([a, b]), unpacked(b)
    if a.layout.packing is not None and (b.layout.ragged() or set(a.dims) & set(b.remaining_dims(reduced))):
        a = unpacked(a)
    if a.layout.packing is not None and set(reduced) & set(a.layout.packing._parts()):
        a = unpacked(a)
    for dim in reduced:
        if a.dims.count(dim) > 1 or b.dims.count(dim) > 1:
            return _with_distinct_dim(a, b, reduced, dim)
    left, right = a.layout.without(reduced), b.layout.without(reduced)
    shared = tuple(dim for dim in left.axes if dim in right.axes)
    rows, columns = (tuple(dim for dim in side.axes if dim not in shared) for side in (left, right))
    backend = a.backend

    def matrices(x: Tensor, outer: tuple[Dim, ...], inner: tuple[Dim, ...]) -> tuple[Array, Shape]:
        raw = arrange(cast(x, dtype), (*shared, *outer, *inner))
        shape, cut = backend.shape(raw), len(shared) + len(outer)
        sizes = (*shape[: len(shared)], math.prod(shape[len(shared) : cut]), math.prod(shape[cut:]))
        return backend.reshape(raw, sizes), shape

    try:
        (x, x_shape), (y, y_shape) = matrices(a, rows, reduced), matrices(b, reduced, columns)
        product = backend.matmul(x, y)
    except Exception as error:
        if may_be_mistake(error):
            explain_failure(a, b)
        raise
    shape = (*x_shape[: len(shared) + len(rows)], *y_shape[len(shared) + len(reduced) :])
    layout = Layout(_result_dims(left.dims, right.dims), (*shared, *rows, *columns))
    return wrap(backend.reshape(product, shape), layout)


dot = matmul


def _with_distinct_dim(a: Tensor, b: Tensor, reduced: tuple[Dim, ...], dim: Dim) -> Tensor:
    """``matmul`` of masked operands, one of which has ``dim`` twice. The axis that lookups find gets another dim."""
    distinct = Dim(dim.dimension, name=dim.name)
    a, b = (wrap(x.storage, x.layout.replace(dim, distinct)) for x in (a, b))
    return matmul(a, b, reduce=[distinct if own == dim else own for own in reduced], use_mask=False)


def _result_dims(left: Sequence[Dim], right: Sequence[Dim]) -> tuple[Dim, ...]:
    shared = [dim for dim in left if dim in right]
    return (*shared, *(dim for dim in (*left, *right) if dim not in shared))
