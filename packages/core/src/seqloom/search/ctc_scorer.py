"""CTC as a scorer of the next label, for a search together with an attention decoder."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from seqloom.errors import DimError
from seqloom.ops.checks import feature_dim_of
from seqloom.search.arguments import as_blank, require_label, require_same_labels
from seqloom.search.batch import Floats
from seqloom.search.ctc import read_frames
from seqloom.search.scorer import Scorer
from seqloom.tensor import Dim, Layout, Tensor, arrange, wrap
from seqloom.tensor.axes import show_dims

# A lower log-probability counts as this one. Then running sums stay finite, and a product keeps its largest term.
_FLOOR = -600.0


class CtcScorer(Scorer):
    """Scores a prefix by the probability that the CTC output begins with it, and after ``end_label`` that it is it.

    ``logits`` has ``{..., spatial_dim}`` and the classes as feature dim. If the blank is a last class that the other
    scorers lack, pass their ``vocab_dim``. It computes on the host, in float64 and for all labels.
    """

    def __init__(
        self,
        logits: Tensor,
        *,
        spatial_dim: Dim,
        blank_index: int,
        end_label: int,
        vocab_dim: Dim | None = None,
        weight: float = 1.0,
    ) -> None:
        batch, log_probs, _ = read_frames(logits, spatial_dim)
        classes = feature_dim_of(logits)
        blank_index, vocab_dim = as_blank(blank_index, classes), classes if vocab_dim is None else vocab_dim
        require_label("end_label", end_label, vocab_dim)
        require_same_labels("CtcScorer's vocab_dim", vocab_dim, classes, blank_index)
        values = np.exp(np.clip(log_probs, _FLOOR, 0), dtype="float64").reshape(*batch.shape, *log_probs.shape[1:])
        probs = wrap(values, Layout.padded((*batch.dims, spatial_dim, classes)))
        context = probs, spatial_dim
        super().__init__(vocab_dim, start_label=end_label, end_label=end_label, weight=weight, context=context)
        self._classes, self._blank, self._like = classes, blank_index, probs

    def initial_state(self, batch_dims: Sequence[Dim], context: Any) -> None:
        table, time = context
        if unknown := [dim for dim in table.dims if dim not in (*batch_dims, time, self._classes)]:
            raise DimError(f"the logits of {self} have {show_dims(unknown)}, which the search's batch_dims lack.")

    @np.errstate(divide="ignore")
    def step(self, labels: Tensor, state: Any, context: Any) -> tuple[Tensor, Any]:
        """The state is the last label, and the prefix's score before each frame: in all, and ending in a blank."""
        (table, time), dims, shape = context, labels.dims, labels.storage.shape
        last = labels.storage.reshape(shape[0], -1)
        rows, places = np.ogrid[: len(last), : last.shape[1]]
        probs = arrange(table, (dims[0], time, self._classes))
        probs = np.broadcast_to(probs, (len(last), *probs.shape[1:]))
        lengths = np.broadcast_to(time._current_lengths().values, len(last))[:, None, None]

        def real(scores: Floats) -> Floats:
            return np.where(np.arange(time.width) < lengths, scores[..., : time.width], -np.inf)

        def tensor(values: Floats, dim: Dim) -> Tensor:
            return wrap(values[..., : dim.width].reshape(*shape, dim.width), Layout.padded((*dims, dim)))

        # The scores of the prefix after 0, 1, ... frames, by what its alignment ends in.
        blanks, own = np.maximum(np.log(probs[:, None, :, self._blank]), _FLOOR), probs[rows, :, last]
        if state is None:
            prefix, in_label = np.zeros(last.shape), np.full((*last.shape, time.width + 1), -np.inf)
            in_blank = np.zeros(in_label.shape)
            in_blank[..., 1:] = blanks.cumsum(2)
        else:
            previous, in_any, in_blank = (arrange(x, (*dims, time)) for x in state)
            # A label follows itself only after a blank.
            entering = real(np.where(labels.storage[..., None] == previous, in_blank, in_any).reshape(own.shape))
            prefix = _log_sum(entering, own)
            in_label = _staying(entering, np.maximum(np.log(own), _FLOOR))
            in_blank = _staying(in_label[..., :-1], blanks)
        in_any = np.logaddexp(in_label, in_blank)

        # A next label can start on any frame. For all labels at once, that sum is a matrix product.
        weights, peaks = _scaled(real(in_any))
        longer = np.log(weights @ probs) + peaks
        longer[rows, places, last] = _log_sum(real(in_blank), own)
        longer[..., self._blank] = -np.inf
        longer[..., self.end_label] = np.take_along_axis(in_any, lengths, 2)[..., 0]
        # An impossible prefix has only impossible extensions. Rounding must not make a label look like a gain.
        scores = np.minimum(longer - np.where(prefix > -np.inf, prefix, 0)[..., None], 0)
        return tensor(scores, self.vocab_dim), (labels, tensor(in_any, time), tensor(in_blank, time))


def _staying(entering: Floats, log_probs: Floats) -> Floats:
    """Solve ``y[t + 1] = logaddexp(y[t], entering[t]) + log_probs[t]`` from ``y[0] = -inf`` without a loop."""
    sums = log_probs.cumsum(2)
    after = sums + np.logaddexp.accumulate(entering - (sums - log_probs), 2)
    return np.concatenate([np.full((*after.shape[:2], 1), -np.inf), after], 2)


def _scaled(log_weights: Floats) -> tuple[Floats, Floats]:
    """The weights relative to the largest one of the last axis, and that one's logarithm."""
    peaks = log_weights.max(2, keepdims=True, initial=np.finfo("float64").min)
    return np.exp(log_weights - peaks), peaks


def _log_sum(log_weights: Floats, probs: Floats) -> Floats:
    weights, peaks = _scaled(log_weights)
    result: Floats = np.log((weights * probs).sum(2)) + peaks[..., 0]
    return result
