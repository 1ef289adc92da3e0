"""Taking what scorers give onto the host, checking it and weighting it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from seqloom.errors import ArgumentError, DimError, DTypeError
from seqloom.search.batch import Floats
from seqloom.search.pruning import LOWEST
from seqloom.search.scorer import Scorer
from seqloom.tensor import Dim, Tensor, arrange
from seqloom.tensor.axes import show_dims
from seqloom.util import map_structure


def as_scorers(scorers: Scorer | Sequence[Scorer]) -> list[Scorer]:
    """One scorer or several as a list, without those whose weight is 0."""
    listed = list(scorers) if isinstance(scorers, list | tuple) else [scorers]
    for scorer in listed:
        if not isinstance(scorer, Scorer):
            raise DTypeError(
                f"a search takes scorers, but got a {type(scorer).__name__}. Wrap a TransformerDecoder in "
                "sl.search.DecoderScorer, or subclass sl.search.Scorer."
            )
    return [scorer for scorer in listed if isinstance(scorer, Scorer) and scorer.weight]


def require_movable(owner: object, structure: Any) -> None:
    """Refuse a state or context with parts that would silently stay behind when the hypotheses are reordered."""

    def check(leaf: Any) -> None:
        if not isinstance(leaf, Tensor | Dim | int | float | str | None):
            raise DTypeError(
                f"{owner} has a {type(leaf).__name__} in its state or context, which a search cannot reorder. Use "
                "tensors, dims and numbers in dicts, lists and tuples."
            )

    map_structure(check, structure)


def split_result(owner: object, result: Any) -> tuple[Tensor, Any]:
    """The output and the state that a first step has given."""
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], Tensor)):
        raise DTypeError(f"{owner} must return a tensor and the new state, but gave a {type(result).__name__}.")
    require_movable(owner, result[1])
    return result


def to_host(owner: object, log_probs: Tensor, dims: tuple[Dim, ...]) -> Floats:
    """Scores as an array with these dims, the last of which is the labels. It must not be written to."""
    if dims[-1] not in log_probs.dims or not set(log_probs.dims).issubset(dims):
        raise DimError(
            f"{owner} gave scores with the dims {show_dims(log_probs.dims)}, where the search expects "
            f"{show_dims(dims)}. Dims match by identity, and the search has a batch dim of its own. So pass what "
            "belongs to a sequence as a scorer's context, and name the batch's dims in batch_dims."
        )
    values = log_probs.backend.to_numpy(arrange(log_probs, dims))
    if values.dtype != np.float32:
        values = values.astype(np.float64, copy=False)
    require_scores(owner, values)
    return values if len(log_probs.dims) == len(dims) else np.broadcast_to(values, [dim.width for dim in dims])


def require_scores(owner: object, values: Floats) -> None:
    """Refuse NaN and +inf."""
    if not values.max(initial=0) < np.inf:
        raise ArgumentError(
            f"{owner} gave scores that are NaN or +inf. Check the input and the model's weights for such values. A "
            "label is forbidden with -inf, but not all labels can be before a softmax."
        )


def weighted(scorer: Scorer, values: Floats) -> Floats:
    """Times the scorer's weight. What it forbids stays forbidden under a negative one."""
    if scorer.weight < 0:
        return np.where(values <= LOWEST, -np.inf, scorer.weight * values)
    return values if scorer.weight == 1 else scorer.weight * values
