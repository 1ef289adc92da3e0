"""Running scorers over hypotheses that all grow by one label in each step."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from seqloom.errors import ArgumentError, DimError
from seqloom.ops.checks import require_integers
from seqloom.search.arguments import require_same_labels
from seqloom.search.batch import Batch, Floats, Ints, from_host, pick, with_zero_padding
from seqloom.search.decoder_steps import taken_over
from seqloom.search.scorer import Scorer
from seqloom.search.scores import as_scorers, require_movable, split_result, weighted
from seqloom.tensor import Dim, Tensor


class Lockstep:
    """The scorers' states for a grid of rows, each of which works on one sequence, and their hypotheses.

    The scorers read as much of the prompts at once as the shortest has. A row with a longer one is then ``prompted``:
    its labels are given for some steps, and do not count towards its length.
    """

    sequences: Ints
    """The sequence that each row works on."""

    def __init__(self, scorers: Scorer | Sequence[Scorer], batch: Batch, prompt: Tensor | None) -> None:
        self._scorers, self._batch = as_scorers(scorers), batch
        if not self._scorers:
            raise ArgumentError("a search needs at least one scorer whose weight is not 0.")
        self.vocab_dim = self._scorers[0].vocab_dim
        for scorer in self._scorers:
            require_same_labels(scorer, scorer.vocab_dim, self.vocab_dim)
            require_movable(scorer, scorer.context)
        ends = sorted({scorer.end_label for scorer in self._scorers if scorer.end_label is not None})
        if len(ends) > 1:
            raise ArgumentError(f"the scorers of a search need the same end_label, but have {ends[0]} and {ends[1]}.")
        self.end_label = ends[0] if ends else None
        self._prompts, self._prompt_lengths = _read_prompts(prompt, batch, self.vocab_dim)
        if not self._prompt_lengths.all() and any(scorer.start_label is None for scorer in self._scorers):
            raise ArgumentError(
                "a scorer with start_label=None needs a prompt of at least one label for each sequence."
            )
        self.may_rise = any(scorer.weight < 0 or scorer.gives_rewards for scorer in self._scorers)
        """Whether a label can add to a score."""

    def start(self, sequences: Ints) -> Floats:
        """Begin with one hypothesis for each of these sequences. Gives the scores ``[rows, 1, labels]``."""
        self.sequences, self._position = sequences, int(self._prompt_lengths[sequences].min())
        self._dims = dims = Dim(len(sequences), name="sequences"), Dim(1, name="beam")
        self._contexts = [self._batch.select(s.context, sequences, dims[0], s._like) for s in self._scorers]
        results = []
        for scorer, context in zip(self._scorers, self._contexts, strict=True):
            labels = self._prompts[sequences, None, : self._position]
            if scorer.start_label is not None:
                labels = np.insert(labels, 0, scorer.start_label, axis=2)
            state = scorer.initial_state(dims, context)
            if labels.shape[2] == 1:
                result = scorer.step(from_host(labels[..., 0], dims, scorer.vocab_dim, scorer._like), state, context)
            else:
                time = Dim(labels.shape[2], name="prompt")
                prompts = from_host(labels, (*dims, time), scorer.vocab_dim, scorer._like)
                result = scorer.read(prompts, time, state, context)
            results.append(split_result(scorer, result))
        log_probs = self._fused(results)
        for i, (scorer, state) in enumerate(zip(self._scorers, self._states, strict=True)):
            self._scorers[i], self._states[i] = taken_over(scorer, state, dims)
        return log_probs

    def lengths(self) -> Ints:
        """How many labels each row's hypotheses have with the next one. It is not above 0 while a row is prompted."""
        lengths: Ints = self._position + 1 - self._prompt_lengths[self.sequences]
        return lengths

    def prompted(self, rows: Ints) -> Ints:
        """The next label of these rows' prompts."""
        labels: Ints = self._prompts[self.sequences[rows], self._position]
        return labels

    def keep(self, rows: Ints) -> None:
        """Go on with only these rows, in the states and the contexts. A row may be repeated."""
        old, new = self._dims[0], Dim(len(rows), name="sequences")
        for i, scorer in enumerate(self._scorers):
            # In one call, so that a dim which both have, such as the encoder's time, stays one dim.
            self._states[i], context = pick((self._states[i], self._contexts[i]), rows, (new,), old, scorer._like)
            self._contexts[i] = with_zero_padding(context)
        self.sequences, self._dims = self.sequences[rows], (new, self._dims[1])

    def advance(self, labels: Ints, parents: Ints | None = None) -> Floats:
        """Extend ``parents`` by ``labels``, both ``[rows, hypotheses]``. Gives the scores of the labels after them."""
        rows, beam = self._dims
        if parents is not None and not parents.shape[1] == beam.width == 1:
            self._dims = rows, Dim(parents.shape[1], name="beam")
            for i, scorer in enumerate(self._scorers):
                self._states[i] = pick(self._states[i], parents, self._dims, beam, scorer._like)
        self._position += 1
        labels = labels.astype("int32")
        return self._fused(
            [
                scorer.step(from_host(labels, self._dims, scorer.vocab_dim, scorer._like), state, context)
                for scorer, state, context in zip(self._scorers, self._states, self._contexts, strict=True)
            ]
        )

    def _fused(self, results: list[tuple[Tensor, Any]]) -> Floats:
        self._states = [state for _, state in results]
        parts = (weighted(scorer, x, self._dims) for scorer, (x, _) in zip(self._scorers, results, strict=True))
        return functools.reduce(operator.add, parts)


def _read_prompts(prompt: Tensor | None, batch: Batch, vocab_dim: Dim) -> tuple[Ints, Ints]:
    """The labels ``[sequences, longest]`` and their lengths."""
    if prompt is None:
        return np.zeros((batch.size, 0), "int32"), np.zeros(batch.size, "int32")
    own = [dim for dim in prompt.dims if dim not in batch.dims] if isinstance(prompt, Tensor) else []
    if len(own) != 1:
        raise DimError(f"a prompt must be a tensor with one dim besides the batch dims, but is {prompt}.")
    require_integers("labels as a prompt", prompt)
    if prompt.sparse_dim is not None:
        require_same_labels("the prompt", prompt.sparse_dim, vocab_dim)
    labels, lengths = prompt.backend.to_numpy(batch.flatten("the prompt", prompt, own)), batch.lengths(own[0])
    real = labels[np.arange(labels.shape[1]) < lengths[:, None]]
    if (wrong := real[(real < 0) | (real >= vocab_dim.width)]).size:
        raise DimError(
            f"the prompt has the label {wrong[0]}, but those of {vocab_dim} go from 0 to {vocab_dim.width - 1}."
        )
    return labels.astype("int32"), lengths
