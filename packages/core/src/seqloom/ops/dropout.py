"""Dropout."""

from collections.abc import Sequence

from seqloom.ops.checks import require_axes, require_probability
from seqloom.ops.diagnosis import explained
from seqloom.ops.random import random_uniform
from seqloom.ops.support import as_floats
from seqloom.run_ctx import get_run_ctx
from seqloom.switches import get_switches
from seqloom.tensor import Dim, Layout, Tensor, align, as_dims, cast, where, wrap
from seqloom.tensor.axes import axis_of


@explained
def dropout(
    source: Tensor,
    drop_prob: float | Tensor,
    *,
    axis: Dim | Sequence[Dim] | bool | None = None,
    on_forward: bool = False,
) -> Tensor:
    """In training, set values to 0 with that probability and scale the others up. Otherwise return ``source``.

    The mask has only the dims in ``axis`` and is shared over the others. None or False gives a full mask.
    """
    require_probability("drop_prob", drop_prob)
    if not isinstance(drop_prob, Tensor) and drop_prob == 0:
        return source
    if not (on_forward or get_run_ctx().is_train_flag_enabled(func=dropout)):
        return source
    source, backend = as_floats(source), source.backend
    if isinstance(drop_prob, Tensor):
        return _dropout_by_tensor(source, drop_prob.to_device(source.device), axis)
    if drop_prob == 1:
        return source * 0
    if axis is None or isinstance(axis, bool):
        layout, (raw,) = align(source)
        return wrap(backend.dropout(raw, drop_prob), layout)
    layout = Layout.padded(tuple(source.dims[axis_of(source.dims, dim)] for dim in as_dims(axis)))
    scales = backend.dropout(backend.full(layout.shape(), 1, source.dtype, source.device), drop_prob)
    return source * wrap(scales, layout)


def _dropout_by_tensor(source: Tensor, probability: Tensor, axis: Dim | Sequence[Dim] | bool | None) -> Tensor:
    dims = source.dims if axis is None or isinstance(axis, bool) else as_dims(axis)
    require_axes("the tensor", source, *dims)
    keep = random_uniform(dims, dtype="float32", like=source) >= probability
    return source * cast(where(keep, 1 / (1 - probability), 0.0, broadcast=True), source.dtype)


def dropout_broadcast_default() -> bool:
    """Whether the built-in layers share their dropout masks over batch and time."""
    return get_switches().dropout_broadcast
