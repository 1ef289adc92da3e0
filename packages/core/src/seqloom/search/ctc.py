"""CTC prefix search, which goes frame by frame and sums over the alignments of each hypothesis."""

from collections.abc import Sequence

import numpy as np

from seqloom.ops.checks import feature_dim_of
from seqloom.ops.indexing import gather
from seqloom.search.arguments import as_blank, require_beam
from seqloom.search.batch import Batch, Floats, Ints
from seqloom.search.prefixes import Prefixes
from seqloom.search.pruning import best_extensions
from seqloom.search.results import Hypotheses, Ranking
from seqloom.search.scorer import Scorer
from seqloom.search.scores import as_log_probs, require_logits, require_scores
from seqloom.tensor import Dim, Tensor


def ctc_search(
    logits: Tensor,
    *,
    spatial_dim: Dim,
    blank_index: int,
    beam_size: int,
    scorers: Scorer | Sequence[Scorer] = (),
    length_normalization: float = 0.0,
    n_best: int | None = None,
) -> Hypotheses:
    """The most likely label sequences of ``logits``, which has ``{..., spatial_dim}`` and the classes as feature dim.

    Log-probabilities serve as logits too. The result has the other dims, and with ``n_best`` a beam dim.

    ``scorers`` add their weighted score for each label, and for their end label after the last frame. The finished
    hypotheses' scores are divided by their number of labels to the power ``length_normalization``.
    """
    require_beam(beam_size, n_best, length_normalization)
    batch, log_probs, lengths = read_frames(logits, spatial_dim)
    classes, ranking = feature_dim_of(logits), Ranking(batch, n_best, length_normalization)
    blank_index = as_blank(blank_index, classes)
    if batch.size:
        with batch.backend.inference():
            _search(log_probs, lengths, Prefixes(batch, scorers, classes, blank_index, ranking), beam_size)
    return ranking.result(classes)


def read_frames(logits: Tensor, spatial_dim: Dim) -> tuple[Batch, Floats, Ints]:
    """The batch, the log-probabilities ``[sequences, frames, classes]`` on the host, and the lengths."""
    batch = Batch.of_frames(logits, spatial_dim)
    classes = feature_dim_of(logits)
    values = batch.backend.to_numpy(batch.flatten("logits", as_log_probs(logits, classes), (spatial_dim, classes)))
    lengths = batch.lengths(spatial_dim)
    if lengths.any():
        first = batch.flatten("logits", gather(logits, indices=0, axis=spatial_dim), (classes,))
        require_logits("the CTC model", batch.backend.to_numpy(first)[lengths > 0], logits.dtype)
    require_scores("the CTC model", values.max(2, initial=-np.inf)[np.arange(values.shape[1]) < lengths[:, None]])
    return batch, values, lengths


def _search(log_probs: Floats, lengths: Ints, prefixes: Prefixes, beam_size: int) -> None:
    """All arrays are ``[rows, hypotheses]``. An empty place repeats the leader's node with the score -inf."""
    sequences, blank = np.arange(len(lengths)), prefixes.blank_index
    nodes = sequences[:, None]
    # The probability of the alignments so far that end in a blank, and of those that end in the last label.
    in_blank, in_label = np.zeros(nodes.shape), np.full(nodes.shape, -np.inf)
    for frame in range(lengths.max() + 1):
        total = np.logaddexp(in_blank, in_label)
        alive, over = total > -np.inf, lengths[sequences] == frame
        if (ending := alive & over[:, None]).any():
            prefixes.finish(sequences[ending.nonzero()[0]], nodes[ending], total[ending], nodes[alive])
        if not (going := alive[:, 0] & ~over).all():
            if not going.any():
                return
            sequences, nodes, alive = sequences[going], nodes[going], alive[going]
            total, in_blank, in_label = total[going], in_blank[going], in_label[going]
        rows, places = np.ogrid[: len(nodes), : nodes.shape[1]]
        parents, last = (x.reshape(nodes.shape) for x in prefixes.tree.edges(nodes.ravel()))
        last, current = np.where(last < 0, blank, last), log_probs[sequences, frame]

        longer = np.repeat(current.astype("float64"), nodes.shape[1], 0)
        prefixes.add_label_scores(longer, nodes.ravel(), nodes[:, 0])
        longer = longer.reshape(*nodes.shape, -1)
        repeated = longer[rows, places, last] + in_blank  # A label follows itself only after a blank.
        longer += total[:, :, None]
        longer[rows, places, last] = repeated
        in_blank, in_label = total + current[:, blank, None], in_label + current[rows, last]

        # An extension that the beam already has adds to that hypothesis.
        row, child, parent = np.nonzero((parents[:, :, None] == nodes[:, None]) & alive[:, :, None] & alive[:, None])
        same = row, parent, last[row, child]
        in_label[row, child] = np.logaddexp(in_label[row, child], longer[same])
        longer[same] = -np.inf

        longer[:, :, blank] = np.logaddexp(in_blank, in_label)  # The blank's column stands for the prefix as it is.
        scores, chosen, labels = best_extensions(longer, np.zeros(nodes.shape), beam_size)
        width = max((scores > -np.inf).sum(1).max(), 1)
        scores, chosen, labels = scores[:, :width], chosen[:, :width], labels[:, :width]
        alive = scores > -np.inf
        stays, grows = alive & (labels == blank), alive & (labels != blank)
        in_blank = np.where(stays, in_blank[rows, chosen], -np.inf)
        in_label = np.where(stays, in_label[rows, chosen], scores)
        nodes = nodes[rows, chosen]
        nodes[grows] = prefixes.tree.extend(nodes[grows], labels[grows])
        nodes = np.where(alive, nodes, nodes[:, :1])
