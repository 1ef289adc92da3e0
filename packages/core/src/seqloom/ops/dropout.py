"""Dropout."""

from collections.abc import Sequence

from seqloom.errors import ArgumentError
from seqloom.ops.random import random_uniform
from seqloom.run_ctx import get_run_ctx
from seqloom.switches import get_switches
from seqloom.tensor import Dim, Layout, Tensor, as_dims, cast, where, wrap
from seqloom.tensor.axes import axis_of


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
    if isinstance(drop_prob, Tensor):
        active = on_forward or get_run_ctx().is_train_flag_enabled(func=dropout)
        return _dropout_by_tensor(source, drop_prob, axis) if active else source
    if not 0 <= drop_prob <= 1:
        raise ArgumentError(f"dropout needs a probability from 0 to 1, but got {drop_prob}.")
    if drop_prob == 0 or not (on_forward or get_run_ctx().is_train_flag_enabled(func=dropout)):
        return source
    if drop_prob == 1:
        return source * 0
    backend = source.backend
    if axis is None or isinstance(axis, bool):
        return wrap(backend.dropout(source.storage, drop_prob), source.layout)
    layout = Layout.padded(tuple(source.dims[axis_of(source.dims, dim)] for dim in as_dims(axis)))
    scales = backend.dropout(backend.full(layout.shape(), 1, source.dtype, source.device), drop_prob)
    return source * wrap(scales, layout)


def _dropout_by_tensor(source: Tensor, probability: Tensor, axis: Dim | Sequence[Dim] | bool | None) -> Tensor:
    dims, probability = (
        source.dims if axis is None or isinstance(axis, bool) else axis,
        probability.to_device(source.device),
    )
    keep = random_uniform(as_dims(dims), dtype="float32", like=source) >= probability
    return source * cast(where(keep, 1 / (1 - probability), 0.0, broadcast=True), source.dtype)


def dropout_broadcast_default() -> bool:
    """Whether the built-in layers share their dropout masks over batch and time."""
    return get_switches().dropout_broadcast
