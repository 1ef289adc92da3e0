"""SpecAugment: hiding random stretches of time and of the features. No value is read back from the device."""

from collections.abc import Collection

from seqloom.errors import DimError
from seqloom.ops.arithmetic import maximum, minimum
from seqloom.ops.checks import feature_dim_of, require_axes
from seqloom.ops.diagnosis import explained
from seqloom.ops.random import random_uniform
from seqloom.ops.reduce import cumsum, reduce_max
from seqloom.ops.scatter import count_positions
from seqloom.ops.sorting import top_k_mask
from seqloom.ops.support import positions_like, sizes_like
from seqloom.run_ctx import get_run_ctx
from seqloom.switches import get_switches
from seqloom.tensor import Dim, Operand, Tensor, cast, convert_to_tensor, where


def _draw(dims: Collection[Dim], lowest: int | Tensor, highest: int | Tensor, like: Tensor) -> Tensor:
    """Integers from ``lowest`` up to and with ``highest``, which wins if the two cross."""
    if not isinstance(lowest, Tensor) and not isinstance(highest, Tensor):
        lowest = min(lowest, highest)
    drawn = random_uniform(list(dims), minval=lowest, maxval=highest + 1, dtype="int32", like=like)
    return minimum(drawn, highest.to_device(like.device) if isinstance(highest, Tensor) else highest)


@explained
def mask(x: Tensor, *, mask_axis: Dim, pos: Tensor, max_amount: int | Tensor, mask_value: Operand = 0.0) -> Tensor:
    """Hide from 1 to ``max_amount`` entries of ``mask_axis``, starting at ``pos``. The dims stay."""
    require_axes("the tensor", x, mask_axis)
    offsets = positions_like(mask_axis, x) - pos.to_device(x.device)
    return where((offsets >= 0) & (offsets < _draw(pos.dims, 1, max_amount, x)), mask_value, x, broadcast=True)


@explained
def random_mask(
    x: Tensor,
    *,
    mask_axis: Dim,
    broadcast_axis: Dim | Collection[Dim],
    min_num: int | Tensor,
    max_num: int | Tensor,
    max_dims: int | Tensor,
    mask_value: Operand = 0.0,
    max_num_bound: int | None = None,
) -> Tensor:
    """Hide from ``min_num`` to ``max_num`` stretches of ``mask_axis``, each from 1 to ``max_dims`` entries long.

    They start at distinct real positions and may overlap. They are shared over ``broadcast_axis``, and drawn anew for
    each entry of the other dims. There are never more than ``max_num_bound``. The dims stay.
    """
    others = x.remaining_dims([mask_axis, *([broadcast_axis] if isinstance(broadcast_axis, Dim) else broadcast_axis)])
    count, dims = _draw(others, min_num, max_num, x), [*others, mask_axis]
    count = count if max_num_bound is None else minimum(count, max_num_bound)
    starts = top_k_mask(random_uniform(dims, dtype="float32", like=x), axis=mask_axis, k=count)
    ends = positions_like(mask_axis, x) + _draw(dims, 1, max_dims, x)
    closed = count_positions(ends, starts, mask_axis, mask_axis)
    open_stretches = cumsum(cast(starts, "int32") - closed, spatial_dim=mask_axis)
    return where(open_stretches > 0, mask_value, x, broadcast=True)


@explained
def specaugment(
    x: Tensor,
    *,
    spatial_dim: Dim,
    feature_dim: Dim | None = None,
    global_train_step_dependent: bool = True,
    only_on_train: bool = True,
    max_consecutive_spatial_dims: int = 20,
    max_consecutive_feature_dims: int | None = None,
    num_spatial_mask_factor: int = 100,
    num_masks_per_seq: bool | None = None,
    steps: tuple[int, int, int] = (0, 1000, 2000),
) -> Tensor:
    """In training, set random stretches of time and then of the features to 0. There are more from each of ``steps``.

    In the end a sequence of T frames gets 2 to ``4 * max(T // num_spatial_mask_factor, 2)`` stretches of time, and 2 to
    5 of features, by default each up to a fifth of them. Without ``num_masks_per_seq``, T is the batch's longest.
    ``x`` has ``{..., spatial_dim, feature_dim}``, and keeps its dims.
    """
    context, feature_dim = get_run_ctx(), feature_dim or feature_dim_of(x)
    if spatial_dim == feature_dim:
        raise DimError(f"specaugment needs a spatial_dim other than the feature dim, but both are {feature_dim}.")
    if only_on_train and not context.is_train_flag_enabled(func=specaugment):
        return x
    step = convert_to_tensor(context.step, _backend=x.backend).to_device(x.device)
    s0, s1, s2 = (cast(step >= start, "int32") if global_train_step_dependent else 1 for start in steps)
    length = sizes_like(spatial_dim, x)
    if not (get_switches().specaugment_masks_per_sequence if num_masks_per_seq is None else num_masks_per_seq):
        length = reduce_max(length, axis=length.dims)
    if max_consecutive_feature_dims is None:
        max_consecutive_feature_dims = feature_dim.width // 5
    x = random_mask(
        x,
        mask_axis=spatial_dim,
        broadcast_axis=feature_dim,
        min_num=minimum(length, s1 + s2),
        max_num=minimum(length, maximum(length // num_spatial_mask_factor, 2) * (s0 + s1 + 2 * s2)),
        max_dims=max_consecutive_spatial_dims,
    )
    return random_mask(
        x,
        mask_axis=feature_dim,
        broadcast_axis=spatial_dim,
        min_num=s1 + s2,
        max_num=2 * s0 + s1 + 2 * s2,
        max_dims=max_consecutive_feature_dims,
    )
