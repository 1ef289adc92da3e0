"""CTC paths: one class per frame. Their states are blank, label, blank, ..., label, blank."""

import math
import warnings

from seqloom.errors import DimError
from seqloom.ops.control_flow import scan
from seqloom.ops.ctc import blank_class
from seqloom.ops.gradients import stop_gradient
from seqloom.ops.indexing import gather
from seqloom.ops.joining import reverse_sequence, shift_right
from seqloom.ops.reduce import cumsum, reduce_sum
from seqloom.ops.reshaping import expand_dims
from seqloom.ops.scatter import count_positions
from seqloom.ops.support import (
    dim_of_sizes,
    dim_of_width,
    feature_dim_of,
    positions_like,
    require_integers,
    result_dim,
    sizes_like,
    with_roles,
)
from seqloom.tensor import Dim, Tensor, binary, cast, fill_padding, unpacked, where
from seqloom.tensor.axes import calling_op


def ctc_best_path(
    *,
    logits: Tensor,
    logits_normalized: bool = False,
    targets: Tensor,
    input_spatial_dim: Dim,
    targets_spatial_dim: Dim,
    blank_index: int,
    label_loop: bool = True,
) -> Tensor:
    """The likeliest path that gives ``targets``, as int32 labels of the logits' feature dim, with time first.

    Targets that do not fit into their frames give only blanks. Without ``label_loop`` a label lasts one frame.
    Normalising a frame shifts all paths alike, so the result is the same whatever ``logits_normalized`` says.
    """
    classes, time = feature_dim_of(logits), input_spatial_dim
    blank = blank_class(blank_index, classes)
    require_integers("targets", targets)
    states = dim_of_width(2 * targets_spatial_dim.width + 1, logits.backend, "states")
    positions = positions_like(states, logits)
    is_label = positions % 2 == 1
    labels = gather(cast(targets, "int32"), indices=positions // 2, axis=targets_spatial_dim, clip_to_valid=True)
    symbols = with_roles(where(is_label, labels, blank), None, classes)
    may_skip = symbols != shift_right(symbols, axis=states, pad_value=blank, amount=2) if label_loop else is_label
    logits = stop_gradient(cast(unpacked(logits), "float64" if logits.dtype == "float64" else "float32"))
    emissions = with_roles(gather(logits, indices=symbols, axis=classes), None, None)

    def shifted(scores: Tensor, amount: int) -> Tensor:
        return shift_right(scores, axis=states, pad_value=-math.inf, amount=amount)

    def forward(emitted: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        """By how many states the best path into each state has moved on in this frame, and its score."""
        staying = scores if label_loop else where(is_label, -math.inf, scores)
        stepping, skipping = shifted(scores, 1), where(may_skip, shifted(scores, 2), -math.inf)
        near = binary("maximum", staying, stepping)
        moves = where(skipping > near, 2, cast(stepping > staying, "int32"))
        return moves, binary("maximum", near, skipping) + emitted

    def backward(moves: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return state, state - gather(moves, indices=state, axis=states)

    others = emissions.remaining_dims([time, states])
    start = expand_dims(cast(where(positions == 0, 0.0, -math.inf), emissions.dtype), others)
    template = start.copy_template(dtype="int32")
    moves, scores, _ = scan(spatial_dim=time, xs=emissions, initial=start, ys=template, body=forward)
    last = 2 * sizes_like(targets_spatial_dim, logits)
    on_blank, on_label = (gather(x, indices=last, axis=states) for x in (scores, shifted(scores, 1)))
    end = last - cast(on_label > on_blank, "int32")
    moves = reverse_sequence(fill_padding(moves, [time], 0), axis=time)
    path, _, _ = scan(spatial_dim=time, xs=moves, initial=end, ys=end.copy_template(), body=backward)
    path = gather(symbols, indices=reverse_sequence(path, axis=time), axis=states)
    path = where(binary("maximum", on_blank, on_label) > -math.inf, path, blank)
    return fill_padding(path, [time], blank).copy_transpose([time, *others])


def ctc_durations_from_path(
    *,
    path: Tensor,
    path_spatial_dim: Dim,
    blank_index: int,
    targets_spatial_dim: Dim | None = None,
    out_spatial_dim: Dim | None = None,
    check_dims: bool = True,
    stop_on_failed_check: bool = True,
) -> tuple[Tensor, Dim]:
    """For a path with n labels, how many frames each of its 2n + 1 states lasts, and their dim.

    ``check_dims`` reads n back to the host and compares it with ``targets_spatial_dim``, unless the step is traced. A
    mismatch raises, or without ``stop_on_failed_check`` warns.
    """
    time, is_label = path_spatial_dim, _is_label(path, blank_index)
    starts = is_label & (path != shift_right(path, axis=time, pad_value=blank_index))
    labels = _labels_dim(starts, time, targets_spatial_dim, check_dims, stop_on_failed_check)
    states = 2 * cumsum(starts, spatial_dim=time) - cast(is_label, "int32")
    out_dim = result_dim(out_spatial_dim, labels * 2 + 1)
    return count_positions(states, True, time, out_dim), out_dim


def ctc_no_label_loop_blank_durations_from_path(
    *,
    path: Tensor,
    path_spatial_dim: Dim,
    blank_index: int,
    targets_spatial_dim: Dim | None = None,
    out_spatial_dim: Dim | None = None,
    check_dims: bool = True,
    stop_on_failed_check: bool = True,
) -> tuple[Tensor, Dim]:
    """``ctc_durations_from_path`` for a path whose n labels last one frame each: the n + 1 runs of blanks."""
    time, is_label = path_spatial_dim, _is_label(path, blank_index)
    labels = _labels_dim(is_label, time, targets_spatial_dim, check_dims, stop_on_failed_check)
    out_dim = result_dim(out_spatial_dim, labels + 1)
    return count_positions(cumsum(is_label, spatial_dim=time), ~is_label, time, out_dim), out_dim


def _is_label(path: Tensor, blank_index: int) -> Tensor:
    require_integers("labels", path)
    blank = blank_index if path.sparse_dim is None else blank_class(blank_index, path.sparse_dim)
    return binary("not_equal", path, blank)


def _labels_dim(starts: Tensor, time: Dim, given: Dim | None, check: bool, stop: bool) -> Dim:
    """The dim of the labels that start at these frames."""
    counts = reduce_sum(starts, axis=time)
    if given is None or (given.is_dynamic() and given.lengths() is None):
        return result_dim(given, dim_of_sizes(counts, "labels"))
    differs = counts.backend.host_values((counts != sizes_like(given, counts)).storage) if check else None
    if differs is not None and differs.any():
        message = f"{calling_op()} got {differs.sum()} paths whose number of labels is not their size in {given}."
        if stop:
            raise DimError(message)
        warnings.warn(message, stacklevel=3)
    return given
