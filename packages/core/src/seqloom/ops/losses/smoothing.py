"""Label smoothing: the true class gives a share of its probability to the others, in equal parts."""

import functools
import operator
from collections.abc import Sequence

from seqloom.errors import DimError
from seqloom.ops.checks import class_index, feature_dim_of, require_axes, require_probability
from seqloom.ops.creation import sparse_to_dense
from seqloom.ops.diagnosis import explained
from seqloom.ops.gradients import scaled_gradient_ext
from seqloom.ops.support import positions_like, sizes_like
from seqloom.tensor import Dim, Operand, Tensor, cast, where
from seqloom.tensor.axes import calling_op, missing_dim


def _share(smoothing: Operand, axis: Dim, like: Tensor, excluded: int = 0) -> Operand:
    """What each of the other classes gets."""
    if axis.dimension is None:
        return smoothing / (sizes_like(axis, like) - (excluded + 1))
    if axis.dimension - excluded < 2:
        raise DimError(f"{calling_op()} needs at least two classes to smooth between, but got {axis}.")
    return smoothing / (axis.dimension - excluded - 1)


@explained
def smooth_one_hot(source: Tensor, *, label_prob: Operand) -> Tensor:
    """Give labels an axis for their classes, last, with ``label_prob`` at the label and the rest shared out."""
    if source.sparse_dim is None:
        raise DimError(f"{calling_op()} needs labels with a sparse dim, but got {source}. See sl.set_sparse_dim.")
    require_probability("label_prob", label_prob)
    other = _share(1.0 - label_prob, source.sparse_dim, source)
    return sparse_to_dense(source, label_value=label_prob, other_value=other)


@explained
def label_smoothing(prob: Tensor, smoothing: Operand, *, axis: Dim | None = None) -> Tensor:
    """Smooth labels, or distributions over ``axis``, by default the feature dim. A label keeps ``1 - smoothing``."""
    require_probability("smoothing", smoothing)
    if prob.sparse_dim is not None:
        if axis not in (None, prob.sparse_dim):
            raise missing_dim(axis, [prob.sparse_dim], "the tensor of labels, by its sparse dim,")
        return smooth_one_hot(prob, label_prob=1.0 - smoothing)
    axis = axis or feature_dim_of(prob)
    require_axes("the distribution", prob, axis)
    share = _share(smoothing, axis, prob)
    return prob * (1.0 - smoothing - share) + share


@explained
def label_smoothed_log_prob_gradient(
    log_prob: Tensor, smoothing: Operand, *, axis: Dim | None = None, exclude_labels: Sequence[int] | None = None
) -> Tensor:
    """The same values, for which a cross entropy or CTC loss has the gradient that smoothed targets would give.

    The classes are ``axis`` or the feature dim. ``exclude_labels``, such as a blank, keep their own gradient.
    """
    axis, excluded = axis or feature_dim_of(log_prob), set(exclude_labels or ())
    require_axes("the tensor", log_prob, axis)
    require_probability("smoothing", smoothing)
    if axis.is_static():
        excluded = {class_index("exclude_labels", label, axis) for label in excluded}
    if not isinstance(smoothing, Tensor) and smoothing == 0:
        return log_prob
    share = _share(smoothing, axis, log_prob, len(excluded))
    scale, shift = 1.0 - smoothing - share, -share
    if excluded:
        classes, count = positions_like(axis, log_prob), sizes_like(axis, log_prob)
        kept = functools.reduce(operator.or_, (classes == (count + i if i < 0 else i) for i in sorted(excluded)))
        scale = cast(where(kept, 1.0, scale, broadcast=True), log_prob.dtype)
        shift = cast(where(kept, 0.0, shift, broadcast=True), log_prob.dtype)
    return scaled_gradient_ext(log_prob, scale=scale, shift=shift, scale_shift_by_sum_over_axis=axis)
