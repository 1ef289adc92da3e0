"""Cross entropy."""

import math

from seqloom.errors import DimError
from seqloom.ops.checks import explain_labels, one_of, require_axes, require_integers
from seqloom.ops.diagnosis import explained
from seqloom.ops.functions import log
from seqloom.ops.indexing import gather
from seqloom.ops.reduce import log_softmax, reduce_sum
from seqloom.ops.support import as_floats, broadcast
from seqloom.tensor import Dim, Layout, Tensor, arrange, cast, fill_padding, where, wrap
from seqloom.tensor.alignment import explain_failure, joint_layout, may_be_mistake
from seqloom.tensor.axes import missing_dim


@explained
def cross_entropy(*, estimated: Tensor, target: Tensor, axis: Dim, estimated_type: str) -> Tensor:
    """``-sum(target * log(p))`` over ``axis``. The target is labels, or a distribution that has ``axis``.

    ``estimated_type`` says whether p is given as "logits", "log-probs" or "probs".
    """
    one_of("estimated_type", estimated_type, ("logits", "log-probs", "probs"))
    require_axes("the estimate", estimated, axis)
    _require_same_positions(estimated, target, axis)
    labels = axis not in target.dims
    if labels:
        if target.sparse_dim not in (None, axis):
            raise missing_dim(axis, [*target.dims, target.sparse_dim], "the target, counting its sparse dim,")
        require_integers("labels", target)
        if estimated_type == "logits" and not axis.need_masking():
            return _from_logits_and_labels(as_floats(estimated), target, axis)
    if estimated_type == "logits":
        estimated = log_softmax(estimated, axis=axis)
    if labels:
        picked = gather(estimated, indices=target, axis=axis)
        picked = picked.copy_transpose(_order(target, picked.dims))
        return -(log(picked) if estimated_type == "probs" else picked)
    # A class that cannot be counts for nothing, even if its estimate is log(0).
    estimated = where(target == 0, 1.0 if estimated_type == "probs" else 0.0, estimated, broadcast=True)
    return -reduce_sum((log(estimated) if estimated_type == "probs" else estimated) * target, axis=axis)


def _require_same_positions(estimated: Tensor, target: Tensor, axis: Dim) -> None:
    """Refuse to score every frame against every label, which is what a mix-up of two time dims would do."""
    frames, labels = {*estimated.layout.ragged()} - {axis}, {*target.layout.ragged()} - {axis}
    if frames - labels and labels - frames:
        raise DimError(
            f"cross_entropy got estimates along {next(iter(frames - labels))}, but targets along "
            f"{next(iter(labels - frames))}. Dims match by identity. Share one Dim, or convert with "
            "sl.replace_dim(x, in_dim=..., out_dim=...). To score every pair on purpose, use sl.gather or sl.matmul."
        )


def _order(target: Tensor, dims: tuple[Dim, ...]) -> tuple[Dim, ...]:
    return target.dims if len(target.dims) == len(dims) else dims


def _from_logits_and_labels(logits: Tensor, target: Tensor, axis: Dim) -> Tensor:
    layout, backend = joint_layout([logits.layout, target.layout]).with_last((axis,)), logits.backend
    if layout.packing is None:
        target = fill_padding(target, target.dims, 0)
    target = target if target.dtype == "int64" else cast(target, "int32")
    rows = layout.replace(axis)
    scores = broadcast(backend, arrange(logits, layout.axes), layout.axes, logits.dims)
    labels = broadcast(backend, arrange(target, rows.axes), rows.axes, target.dims)
    *shape, classes = backend.shape(scores)
    count = math.prod(shape)
    try:
        losses = backend.cross_entropy(backend.reshape(scores, (count, classes)), backend.reshape(labels, [count]))
    except Exception as error:
        if may_be_mistake(error):
            explain_failure(logits, target)
            explain_labels(wrap(labels, rows), axis)
        raise
    return wrap(backend.reshape(losses, shape), Layout(_order(target, rows.dims), rows.axes))
