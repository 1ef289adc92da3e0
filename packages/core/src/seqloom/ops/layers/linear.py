"""Linear layers and embeddings. This is where a padded tensor becomes a packed one, if that pays."""

from seqloom.backend.dtypes import HALF_PRECISION
from seqloom.errors import DTypeError
from seqloom.ops.checks import explain_labels, require_integers
from seqloom.switches import get_switches
from seqloom.tensor import Dim, Layout, Tensor, arrange, auto_packed, cast, fill_padding, wrap
from seqloom.tensor.alignment import explain_failure, may_be_mistake
from seqloom.tensor.axes import axis_of, calling_op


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
    first, second = weight.layout.axes
    if first != in_dim or (second == in_dim and second.match_priority > first.match_priority):
        matrix = weight.backend.transpose(matrix, (1, 0))
    raw = arrange(source, layout.axes)
    if raw.dtype != matrix.dtype and source.dtype not in HALF_PRECISION and weight.dtype not in HALF_PRECISION:
        explain_mismatch(source, weight)
    try:
        raw = backend.linear(raw, matrix, None if bias is None else bias.storage)
    except Exception as error:
        if may_be_mistake(error):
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
    except Exception as error:
        if may_be_mistake(error):
            explain_failure(labels, weight)
            explain_labels(labels, in_dim)
        raise
    return wrap(raw, Layout((*layout.dims, out_dim), (*layout.axes, out_dim), out_dim))
