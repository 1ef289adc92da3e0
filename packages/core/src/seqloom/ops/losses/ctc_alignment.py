"""CTC paths: one class per frame. Their states are blank, label, blank, ..., label, blank."""

import math
import warnings
from typing import NamedTuple

from seqloom.backend.compositions.viterbi import best_ctc_path
from seqloom.errors import DimError
from seqloom.ops.checks import class_index, feature_dim_of, require_integers
from seqloom.ops.diagnosis import explained
from seqloom.ops.gradients import stop_gradient
from seqloom.ops.indexing import gather
from seqloom.ops.joining import shift_right
from seqloom.ops.losses.lattice import Lattices, widened
from seqloom.ops.reduce import cumsum, log_softmax, reduce_sum
from seqloom.ops.scatter import count_positions, scatter
from seqloom.ops.support import dim_of_sizes, dim_of_width, positions_like, result_dim, sizes_like, with_roles
from seqloom.tensor import Dim, Tensor, binary, cast, where
from seqloom.tensor.axes import calling_op


class CtcAlignment(NamedTuple):
    """The result of ``ctc_align``. Targets that do not fit into their frames get the frames -1 and the score -inf."""

    path: Tensor
    """The class of each frame."""
    first_frame: Tensor
    """For each label, int32."""
    last_frame: Tensor
    """For each label, int32. It belongs to the label."""
    score: Tensor
    """For each label, its mean log-probability over its frames."""

    def seconds(self, frame_duration: float) -> tuple[Tensor, Tensor]:
        """When each label's first frame starts and its last one ends, or NaN if there is no alignment."""
        start, end = (
            where(self.first_frame >= 0, cast(frame, "float32") * frame_duration, math.nan)
            for frame in (self.first_frame, self.last_frame + 1)
        )
        return start, end


@explained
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
    lattices = Lattices(stop_gradient(widened(logits)), targets, input_spatial_dim, targets_spatial_dim)
    blank = class_index("blank_index", blank_index, lattices.classes)
    lattices.refuse_as_target(blank, only_warn=True)
    return _best_path(lattices, input_spatial_dim, blank, label_loop)[0]


@explained
def ctc_align(
    *,
    logits: Tensor,
    logits_normalized: bool = False,
    targets: Tensor,
    input_spatial_dim: Dim,
    targets_spatial_dim: Dim,
    blank_index: int,
    label_loop: bool = True,
) -> CtcAlignment:
    """Forced alignment: where each label of ``targets`` lies on the path of ``ctc_best_path``. It has no gradient."""
    time, labels, classes = input_spatial_dim, targets_spatial_dim, feature_dim_of(logits)
    logits, blank = stop_gradient(widened(logits)), class_index("blank_index", blank_index, classes)
    lattices = Lattices(logits, targets, time, labels)
    lattices.refuse_as_target(blank)
    path, states = _best_path(lattices, time, blank, label_loop)
    emitted = gather(logits if logits_normalized else log_softmax(logits, axis=classes), indices=path, axis=classes)
    is_label = states % 2 == 1
    bins = dim_of_width(labels.width + 1, logits.backend, "bins")  # The last blanks follow the last label.

    def by_label(values: Tensor) -> Tensor:
        """Sums over each label's frames and the blanks before it."""
        sums = scatter(values, indices=states // 2, indices_dim=time, out_dim=bins, use_mask=True)
        return gather(sums, indices=positions_like(labels, sums), axis=bins)

    blanks_before, durations, totals = map(by_label, (~is_label, is_label, where(is_label, emitted, 0.0)))
    ends, found = cumsum(blanks_before + durations, spatial_dim=labels), durations > 0
    score = where(found, totals / cast(binary("maximum", durations, 1), totals.dtype), -math.inf)
    order = [*path.remaining_dims(time), labels]
    spans = (where(found, ends - durations, -1), where(found, ends - 1, -1), score)
    return CtcAlignment(path, *(with_roles(x, None, None).copy_transpose(order) for x in spans))


def _best_path(lattices: Lattices, time: Dim, blank: int, label_loop: bool) -> tuple[Tensor, Tensor]:
    """The class and the state of each frame."""
    arrays = lattices.scores, lattices.labels, lattices.lengths, lattices.label_lengths
    path, states = (lattices.result(x, time) for x in best_ctc_path(lattices.backend, *arrays, blank, label_loop))
    return with_roles(path, None, lattices.classes).copy_transpose([time, *lattices.dims]), states


@explained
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


@explained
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
    blank = blank_index if path.sparse_dim is None else class_index("blank_index", blank_index, path.sparse_dim)
    return binary("not_equal", path, blank)


def _labels_dim(starts: Tensor, time: Dim, given: Dim | None, check: bool, stop: bool) -> Dim:
    """The dim of the labels that start at these frames."""
    counts = reduce_sum(starts, axis=time)
    if given is None or (given.is_dynamic() and given._lengths() is None):
        return result_dim(given, dim_of_sizes(counts, "labels"))
    differs = counts.backend.host_values((counts != sizes_like(given, counts)).storage) if check else None
    if differs is not None and differs.any():
        message = f"{calling_op()} got {differs.sum()} paths whose number of labels is not their size in {given}."
        if stop:
            raise DimError(message)
        warnings.warn(message, stacklevel=4)
    return given
