"""Checks of the numbers, labels and frames that a search is given."""

import math
from numbers import Integral, Real

from seqloom.errors import ArgumentError, DimError
from seqloom.nn.arguments import require_input
from seqloom.ops.checks import class_index
from seqloom.tensor import Dim, Tensor
from seqloom.tensor.axes import calling_op, show_dims


def require_count(name: str, value: object, *, optional: bool = False) -> None:
    """Refuse what is not an integer from 1 up."""
    if not (optional and value is None) and not (isinstance(value, Integral) and int(value) >= 1):
        raise ArgumentError(f"{name} must be an integer from 1 up{', or None' if optional else ''}, but is {value!r}.")


def require_not_negative(name: str, value: object) -> None:
    """Refuse what is not a finite number from 0 up."""
    if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
        raise ArgumentError(f"{name} must be a number from 0 up, but is {value!r}.")


def require_label(name: str, value: object, vocab_dim: Dim, *, from_end: bool = False) -> None:
    """Refuse what is not the id of a label. ``from_end`` admits the negative ones."""
    if not isinstance(vocab_dim, Dim) or not vocab_dim.dimension:
        raise DimError(f"the labels of a search need a static Dim that is not empty, but have {vocab_dim!r}.")
    lowest, highest = -vocab_dim.width if from_end else 0, vocab_dim.width - 1
    if not (isinstance(value, Integral) and lowest <= int(value) <= highest):
        raise ArgumentError(f"{name} must be a label of {vocab_dim}, from {lowest} to {highest}, but is {value!r}.")


def as_blank(blank_index: int, classes: Dim) -> int:
    """The blank counted from 0. As in the losses, a negative index counts from the end."""
    require_label("blank_index", blank_index, classes, from_end=True)
    return class_index("blank_index", blank_index, classes)


def require_frames(frames: Tensor, spatial_dim: Dim, features: Dim | None) -> None:
    """Refuse a ``spatial_dim`` that is missing, or is plainly that of the features or of the batch."""
    require_input(frames, spatial_dim)
    is_batch = spatial_dim.is_batch_dim() or any(spatial_dim in dim.size_dims for dim in frames.dims)
    if is_batch or spatial_dim == features:
        raise DimError(
            f"{calling_op()} needs the dim of the frames as spatial_dim, but got {spatial_dim}, which is the "
            f"{'batch' if is_batch else 'feature'} dim of {show_dims(frames.dims)}."
        )


def require_beam(beam_size: int, n_best: int | None, length_normalization: float) -> None:
    """Check the options that all beam searches have."""
    require_count("beam_size", beam_size)
    require_count("n_best", n_best, optional=True)
    require_not_negative("length_normalization", length_normalization)
    if n_best is not None and n_best > beam_size:
        raise ArgumentError(f"n_best={n_best} needs a beam_size of at least {n_best}, but that is {beam_size}.")


def require_same_labels(owner: object, own: Dim, wanted: Dim, blank_index: int | None = None) -> None:
    """Refuse a dim whose ids mean other labels than those of ``wanted``. It may lack a blank that comes last."""
    if own.width != wanted.width and not own.width == blank_index == wanted.width - 1:
        spare = "" if blank_index is None else " A blank may be missing only if it is the last class."
        raise DimError(f"{owner} has the labels {own}, which do not fit {wanted}. They need one vocabulary.{spare}")
    if own.vocab is not wanted.vocab:
        names = (getattr(dim.vocab, "labels", ()) for dim in (own, wanted))
        for index, (one, other) in enumerate(zip(*names, strict=False)):
            if one != other and index != blank_index:
                raise DimError(
                    f"{owner} has {one!r} as label {index} of {own}, but in {wanted} that is {other!r}. They need one "
                    "vocabulary."
                )
