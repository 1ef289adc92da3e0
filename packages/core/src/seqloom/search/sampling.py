"""Drawing label sequences at random."""

from collections.abc import Sequence
from numbers import Real

import numpy as np

from seqloom.errors import ArgumentError
from seqloom.search.arguments import require_count, require_not_negative
from seqloom.search.batch import Batch, Floats, Ints
from seqloom.search.lockstep import Lockstep
from seqloom.search.results import Hypotheses, as_hypotheses
from seqloom.search.scorer import Scorer
from seqloom.tensor import Dim, Tensor


def sample(
    scorers: Scorer | Sequence[Scorer],
    *,
    batch_dims: Sequence[Dim],
    max_length: int | Tensor,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
    seed: int | Tensor | None = None,
    num_samples: int | None = None,
    prompt: Tensor | None = None,
) -> Hypotheses:
    """Draw label after label from ``softmax(scores / temperature)``. A temperature of 0 takes the best one.

    ``top_k`` keeps the most likely labels, and ``top_p`` then the fewest that have this share of what is left. Labels
    that tie with the last one stay too. The result's scores are the scorers' weighted sums, untouched by all three.

    A ``seed`` for each sequence makes its samples its own. One integer is combined with the position in the batch, and
    None draws from the backend's stream. ``max_length`` and ``prompt`` are as in ``beam_search``.
    """
    require_not_negative("temperature", temperature)
    require_count("top_k", top_k, optional=True)
    require_count("num_samples", num_samples, optional=True)
    if top_p is not None and not (isinstance(top_p, Real) and 0 < float(top_p) <= 1):
        raise ArgumentError(f"top_p must be above 0 and at most 1, or None, but is {top_p!r}.")
    batch, copies = Batch(batch_dims), num_samples or 1
    limits, steps = batch.integers("max_length", max_length), Lockstep(scorers, batch, prompt)
    streams = [np.random.default_rng([*key, copy]) for key in _keys(seed, batch) for copy in range(copies)]
    scores = np.zeros(len(streams))
    drawn: list[list[int]] = [[] for _ in streams]

    samples = np.flatnonzero(limits.repeat(copies))
    with batch.backend.inference():
        if samples.size:
            log_probs = steps.start(np.flatnonzero(limits)).repeat(copies, 0)
            if copies > 1:  # Each sample has a row of its own, which goes when it ends.
                steps.keep(np.arange(len(samples)) // copies)
        while samples.size:
            lengths, labels = steps.lengths(), np.zeros(len(samples), "int64")
            done = lengths == limits[steps.sequences]
            if (waiting := np.flatnonzero(lengths <= 0)).size:
                labels[waiting] = steps.prompted(waiting)
            for row in np.flatnonzero(lengths > 0):
                own, which = log_probs[row, 0], samples[row]
                label = labels[row] = _draw(own, streams[which].random(), temperature, top_k, top_p)
                scores[which] += own[label]
                if label == steps.end_label or scores[which] == -np.inf:
                    done[row] = True
                else:
                    drawn[which].append(label)
            samples, labels = samples[~done], labels[~done]
            if samples.size:
                if done.any():
                    steps.keep(np.flatnonzero(~done))
                log_probs = steps.advance(labels[:, None])
    flat = [(score, labels if score > -np.inf else []) for score, labels in zip(scores, drawn, strict=True)]
    found = [flat[start : start + copies] for start in range(0, len(flat), copies)]
    return as_hypotheses(found, batch, steps.vocab_dim, several=num_samples is not None)


def _keys(seed: int | Tensor | None, batch: Batch) -> Ints:
    """Two numbers for each sequence, from which its random numbers follow."""
    if seed is None:
        uniform = batch.backend.to_numpy(batch.backend.random("uniform", [batch.size, 2], "float32", "cpu"))
        return np.asarray(uniform * 2**24, "int64")
    positions = np.zeros(batch.size, "int64") if isinstance(seed, Tensor) else np.arange(batch.size)
    return np.stack([batch.integers("seed", seed), positions], 1)


def _draw(log_probs: Floats, uniform: float, temperature: float, top_k: int | None, top_p: float | None) -> int:
    """The label into whose share of the interval from 0 to 1 ``uniform`` falls."""
    best = int(log_probs.argmax())
    if not temperature or log_probs[best] == -np.inf:
        return best
    weights = np.exp((log_probs.astype("float64") - log_probs[best]) / temperature)
    if top_k is not None and top_k < len(weights):
        weights[log_probs < np.partition(log_probs, -top_k)[-top_k]] = 0
    if top_p is not None:
        falling = np.sort(weights)[::-1]
        mass = falling.cumsum()
        weights[weights < falling[np.searchsorted(mass, top_p * mass[-1])]] = 0
    limits = weights.cumsum()
    return int(np.searchsorted(limits, uniform * limits[-1], "right"))
