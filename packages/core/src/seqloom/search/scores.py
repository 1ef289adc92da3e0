"""Taking what scorers give onto the host, checking it and weighting it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from seqloom.errors import ArgumentError, DimError, DTypeError
from seqloom.ops.reduce import log_softmax
from seqloom.search.batch import Floats
from seqloom.search.pruning import LOWEST
from seqloom.search.scorer import Scorer
from seqloom.tensor import Dim, Tensor, arrange, cast
from seqloom.tensor.axes import show_dims
from seqloom.util import map_structure

# A log-probability that was computed in half precision may be above 0 by this much.
_ROUNDING = 0.01
# Probabilities in half precision may miss a sum of 1 by this much: twice the epsilon of their dtype.
_SUM_ROUNDING = {"float16": 2.0**-9, "bfloat16": 2.0**-6}


def as_scorers(scorers: Scorer | Sequence[Scorer]) -> list[Scorer]:
    """One scorer or several as a list, without those whose weight is 0."""
    listed = list(scorers) if isinstance(scorers, list | tuple) else [scorers]
    for scorer in listed:
        if not isinstance(scorer, Scorer):
            raise DTypeError(
                f"a search takes scorers, but got a {type(scorer).__name__}. Wrap a TransformerDecoder in "
                "sl.search.DecoderScorer, or subclass sl.search.Scorer."
            )
        if not hasattr(scorer, "gives_rewards"):
            raise DTypeError(f"{scorer} has to call super().__init__(vocab_dim, start_label=..., end_label=...).")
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


def as_log_probs(logits: Tensor, classes: Dim) -> Tensor:
    """``log_softmax`` in at least float32. Half precision would round different logits to one log-probability."""
    return log_softmax(logits if logits.dtype == "float64" else cast(logits, "float32"), axis=classes)


def require_logits(owner: str, values: Floats, dtype: str) -> None:
    """Refuse probabilities ``[some frames, classes]`` that had ``dtype``. A second softmax would flatten them."""
    tolerance = _SUM_ROUNDING.get(dtype, 1e-5)
    if values.size and values.min() >= 0 and np.allclose(values.sum(1, dtype="float64"), 1, rtol=0, atol=tolerance):
        raise ArgumentError(
            f"{owner} gave probabilities, but a search needs logits or log-probabilities. Leave out the softmax."
        )


def to_host(owner: object, log_probs: Tensor, dims: tuple[Dim, ...], *, rewards: bool = False) -> Floats:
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
    require_scores(owner, values, rewards=rewards)
    return values if len(log_probs.dims) == len(dims) else np.broadcast_to(values, [dim.width for dim in dims])


def require_scores(owner: object, values: Floats, *, rewards: bool = False) -> None:
    """Refuse NaN and +inf, and without ``rewards`` what is too high for a log-probability."""
    if not (highest := values.max(initial=0)) < np.inf:
        raise ArgumentError(
            f"{owner} gave scores that are NaN or +inf. Check the input and the model's weights for such values. A "
            "label is forbidden with -inf, but not all labels can be before a softmax."
        )
    if highest > _ROUNDING and not rewards:
        raise ArgumentError(
            f"{owner} gave the score {highest:.3g}, but no log-probability is above 0. Apply sl.log_softmax to the "
            "logits. If it is meant as a reward, pass gives_rewards=True to Scorer.__init__."
        )


def weighted(scorer: Scorer, log_probs: Tensor, dims: tuple[Dim, ...]) -> Floats:
    """A scorer's output as ``[*dims, labels]``, times its weight. What it forbids stays so under a negative one."""
    values = to_host(scorer, log_probs, (*dims, scorer.vocab_dim), rewards=scorer.gives_rewards)
    if scorer.weight < 0:
        return np.where(values <= LOWEST, -np.inf, scorer.weight * values)
    return values if scorer.weight == 1 else scorer.weight * values
