"""Beam search that adds one label to every hypothesis in each step."""

from collections.abc import Sequence

import numpy as np

from seqloom.search.arguments import require_beam
from seqloom.search.batch import Batch, Ints
from seqloom.search.lockstep import Lockstep
from seqloom.search.pruning import best_extensions
from seqloom.search.results import Hypotheses, Ranking
from seqloom.search.scorer import Scorer
from seqloom.tensor import Dim, Tensor


def beam_search(
    scorers: Scorer | Sequence[Scorer],
    *,
    batch_dims: Sequence[Dim],
    beam_size: int,
    max_length: int | Tensor,
    length_normalization: float = 0.0,
    n_best: int | None = None,
    prompt: Tensor | None = None,
) -> Hypotheses:
    """The label sequences with the highest weighted sum of the scorers' log-probabilities. A beam of 1 is greedy.

    A hypothesis finishes with the end label, if that is among a step's ``beam_size`` best candidates, and then leaves
    its place to another. At ``max_length`` labels it is cut off, without the end label's score. Its score is divided by
    the number of labels that were scored, to the power ``length_normalization``.

    The result has ``batch_dims``, and with ``n_best`` a beam dim. ``max_length`` may have one entry for each sequence.
    ``prompt`` has labels ``{batch dims, any time dim}`` that come first, and count towards neither score nor length.
    """
    require_beam(beam_size, n_best, length_normalization)
    batch = Batch(batch_dims)
    limits, ranking = batch.integers("max_length", max_length), Ranking(batch, n_best, length_normalization)
    steps = Lockstep(scorers, batch, prompt)
    for sequence in np.flatnonzero(limits == 0).tolist():
        ranking.add(sequence, [], 0.0)
    if limits.any():
        with batch.backend.inference():
            _search(steps, ranking, limits, beam_size)
    return ranking.result(steps.vocab_dim)


def _search(steps: Lockstep, ranking: Ranking, limits: Ints, beam_size: int) -> None:
    """The arrays are ``[rows, hypotheses]``, best first. ``history`` adds an axis with the label of each step."""
    log_probs, end = steps.start(np.flatnonzero(limits)), steps.end_label
    scores, history = np.zeros((len(log_probs), 1)), np.zeros((len(log_probs), 1, 0), "int64")
    while True:
        sequences, lengths = steps.sequences, steps.lengths()
        rows, limit = np.arange(len(sequences))[:, None], limits[sequences]
        # Each parent has one candidate that ends, so twice the beam leaves enough that go on.
        scores, parents, labels = best_extensions(log_probs, scores, beam_size if end is None else 2 * beam_size)
        if (waiting := (lengths <= 0).nonzero()[0]).size:
            scores[waiting], scores[waiting, 0] = -np.inf, 0
            parents[waiting, 0], labels[waiting, 0] = 0, steps.prompted(waiting)
        if end is not None and (ending := (labels == end) & (scores > -np.inf) & (lengths > 0)[:, None]).any():
            final = ranking.normalized(scores, lengths[:, None])
            for row, place in np.argwhere(ending[:, :beam_size]):
                own = history[row, parents[row, place], history.shape[2] + 1 - lengths[row] :]
                ranking.add(sequences[row], own.tolist(), final[row, place])
            scores[ending] = -np.inf
            order = np.argsort(ending, kind="stable")
            scores, parents, labels = scores[rows, order], parents[rows, order], labels[rows, order]
        scores, parents, labels = scores[:, :beam_size], parents[:, :beam_size], labels[:, :beam_size]
        history = np.concatenate([history[rows, parents], labels[:, :, None]], 2)

        done = lengths == limit
        for row in done.nonzero()[0]:
            cut_off = history[row, :, -limit[row] :].tolist()
            for own, score in zip(cut_off, ranking.normalized(scores[row], limit[row]), strict=True):
                ranking.add(sequences[row], own, score)
        done |= scores[:, 0] == -np.inf
        if end is not None:
            # The first test is safe: not even at the greatest length could the leader get into the ranking. Under
            # length normalisation it comes true late, so a full beam of finished hypotheses makes do with the second.
            to_beat = ranking.to_beat[sequences]
            if not steps.may_rise:
                done |= ranking.normalized(scores[:, 0], limit) <= to_beat
            done |= (ranking.counts[sequences] >= beam_size) & (ranking.normalized(scores[:, 0], lengths) <= to_beat)
        if done.any():
            if done.all():
                return
            kept = np.flatnonzero(~done)
            steps.keep(kept)
            scores, parents, labels, history = scores[kept], parents[kept], labels[kept], history[kept]
        if not (alive := scores > -np.inf).all():
            # Empty places repeat the leader, so that scorers see only real prefixes.
            width = alive.sum(1).max()
            parents, labels = (np.where(alive, x, x[:, :1])[:, :width] for x in (parents, labels))
            scores, history = scores[:, :width], history[:, :width]
        log_probs = steps.advance(labels, parents)
