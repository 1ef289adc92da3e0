"""Drawing label sequences at random."""

from collections.abc import Sequence
from numbers import Real

import numpy as np

from seqloom.errors import ArgumentError
from seqloom.search.arguments import require_count, require_not_negative
from seqloom.search.batch import Batch, Floats, Ints
from seqloom.search.lockstep import Lockstep
from seqloom.search.pruning import LOWEST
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

    ``seed`` has an integer for each sequence, from which alone its random numbers follow. None draws them from the
    backend's stream. ``max_length`` and ``prompt`` are as in ``beam_search``. The result has ``batch_dims``, and with
    ``num_samples`` a beam dim of that size.
    """
    require_not_negative("temperature", temperature)
    require_count("top_k", top_k, optional=True)
    require_count("num_samples", num_samples, optional=True)
    if top_p is not None and not (isinstance(top_p, Real) and 0 < float(top_p) <= 1):
        raise ArgumentError(f"top_p must be above 0 and at most 1, or None, but is {top_p!r}.")
    batch, copies = Batch(batch_dims), num_samples or 1
    limits, steps = batch.integers("max_length", max_length), Lockstep(scorers, batch, prompt)
    streams = [stream for own in _seeds(seed, batch) for stream in np.random.default_rng(own).spawn(copies)]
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
                if label == steps.end_label or scores[which] <= LOWEST:
                    done[row] = True
                else:
                    drawn[which].append(label)
            samples, labels = samples[~done], labels[~done]
            if samples.size:
                if done.any():
                    steps.keep(np.flatnonzero(~done))
                log_probs = steps.advance(labels[:, None])
    flat = [(score, own) if score > LOWEST else (-np.inf, []) for score, own in zip(scores, drawn, strict=True)]
    found = [flat[start : start + copies] for start in range(0, len(flat), copies)]
    return as_hypotheses(found, batch, steps.vocab_dim, several=num_samples is not None)


def _seeds(seed: int | Tensor | None, batch: Batch) -> Ints:
    """The seed of each sequence, which is one number or a row of them."""
    if seed is None:
        uniform = batch.backend.to_numpy(batch.backend.random("uniform", [batch.size, 2], "float32", "cpu"))
        return np.asarray(uniform * 2**24, "int64")
    seeds = batch.integers("seed", seed)
    if missing := [dim for dim in batch.dims if dim not in getattr(seed, "dims", ())]:
        raise ArgumentError(
            f"sample needs a seed for each sequence, but got one for all of {missing[0]}, so every batch would get the "
            "same random numbers. Pass a tensor with the batch dims, or no seed after one call of sl.set_random_seed."
        )
    return seeds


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
