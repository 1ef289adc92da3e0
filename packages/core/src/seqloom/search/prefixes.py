"""Hypotheses that grow at their own pace, as in a search that goes frame by frame."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from seqloom.errors import ArgumentError, DimError, DTypeError
from seqloom.ops.nested import where_nested
from seqloom.search.arguments import require_same_labels
from seqloom.search.batch import Batch, Floats, Ints, from_host, pick
from seqloom.search.results import Ranking
from seqloom.search.scorer import Scorer
from seqloom.search.scores import as_scorers, require_movable, split_result, weighted
from seqloom.tensor import Dim, Tensor
from seqloom.util import map_structure


class PrefixTree:
    """Numbers the label sequences, so that equal hypotheses are equal nodes. Node n is the start of sequence n."""

    def __init__(self, sequences: int) -> None:
        self._edges = [(-1, -1)] * sequences
        self._nodes: dict[tuple[int, int], int] = {}

    def extend(self, parents: Ints, labels: Ints) -> Ints:
        """The nodes of these prefixes with one more label."""
        nodes = []
        for edge in zip(parents.tolist(), labels.tolist(), strict=True):
            if edge not in self._nodes:
                self._nodes[edge] = len(self._edges)
                self._edges.append(edge)
            nodes.append(self._nodes[edge])
        return np.array(nodes, "int64")

    def edges(self, nodes: Ints) -> tuple[Ints, Ints]:
        """The parents and last labels of a vector of nodes. A start has -1 for both."""
        edges = np.array([self._edges[node] for node in nodes.tolist()], "int64").reshape(-1, 2)
        return edges[:, 0], edges[:, 1]

    def labels(self, node: int) -> list[int]:
        labels = []
        while (edge := self._edges[node])[0] >= 0:
            node = edge[0]
            labels.append(edge[1])
        return labels[::-1]


class PrefixStates:
    """A scorer's output and state after some nodes. It steps only for a node that is new, all of them in one call."""

    def __init__(self, scorer: Scorer, tree: PrefixTree, batch: Batch) -> None:
        if scorer.start_label is None:
            raise ArgumentError(f"{scorer} needs a start_label in a search that has no prompt.")
        require_movable(scorer, scorer.context)
        self.scorer, self._tree = scorer, tree
        self._nodes: Ints = np.arange(batch.size)
        self._dim = dim = Dim(batch.size, name="hypotheses")
        context = batch.select(scorer.context, self._nodes, dim, scorer._like)
        labels = from_host(np.full(batch.size, scorer.start_label, "int32"), (dim,), scorer.vocab_dim, scorer._like)
        result = scorer.step(labels, scorer.initial_state((dim,), context), context)
        self._held = (*split_result(scorer, result), context)

    def outputs(self, nodes: Ints, dim: Dim, keep: Ints) -> Tensor:
        """The outputs along ``dim``. Each node, or else its parent, was among the last call's ``nodes`` or ``keep``."""
        if (self._nodes[self._places(nodes)] != nodes).any():
            self._hold(np.union1d(nodes, keep))
        return pick(self._held[0], self._places(nodes), (dim,), self._dim, self.scorer._like)

    def _places(self, nodes: Ints) -> Ints:
        return np.minimum(np.searchsorted(self._nodes, nodes), len(self._nodes) - 1)

    def _hold(self, nodes: Ints) -> None:
        scorer, like, places = self.scorer, self.scorer._like, self._places(nodes)
        new = self._nodes[places] != nodes
        parents, labels = self._tree.edges(nodes[new])
        dim = stepped = Dim(len(parents), name="hypotheses")
        state, context = pick(self._held[1:], self._places(parents), (stepped,), self._dim, like)
        output, state = scorer.step(
            from_host(labels.astype("int32"), (stepped,), scorer.vocab_dim, like), state, context
        )
        held = output, state, context
        if not new.all():
            dim = Dim(len(nodes), name="hypotheses")
            fresh = pick(held, np.maximum(new.cumsum() - 1, 0), (dim,), stepped, like)
            kept = pick(self._held, places, (dim,), self._dim, like)
            own, others = _matching_dims(scorer, fresh, kept, dim)
            held, _ = where_nested((fresh, own), (kept, others), condition=from_host(new, (dim,), None, like))
        self._nodes, self._dim, self._held = nodes, dim, held


def _matching_dims(owner: object, first: Any, second: Any, hypotheses: Dim) -> tuple[list[Dim], list[Dim]]:
    """The dims that stand for each other in the tensors of two states, but are not leaves of their own.

    ``where_nested`` merges only dims that are leaves, and would broadcast along the others.
    """
    leaves: list[tuple[Any, Any]] = []
    try:
        map_structure(lambda x, y: leaves.append((x, y)), first, second)
    except (KeyError, TypeError, ValueError) as error:
        raise DTypeError(
            f"{owner} has states with different nestings, which cannot share a beam. Let a tensor grow, not a list."
        ) from error
    known = {hypotheses, *(leaf for pair in leaves for leaf in pair if isinstance(leaf, Dim))}
    firsts: list[Dim] = []
    seconds: list[Dim] = []
    for x, y in leaves:
        if isinstance(x, Tensor) and isinstance(y, Tensor) and x.dims != y.dims:
            own, others = {*x.dims} - {*y.dims} - known, {*y.dims} - {*x.dims} - known
            if not own or not others:
                continue
            if len(own) + len(others) > 2:
                raise DimError(
                    f"{owner} has {x} for some hypotheses and {y} for others, and the search cannot tell which dims "
                    "stand for each other. Put the dims that change into the state or context, beside the tensor."
                )
            firsts.extend(own)
            seconds.extend(others)
    return firsts, seconds


class Prefixes:
    """The tree of a search's hypotheses, with the language models that score them and the ranking of finished ones."""

    def __init__(
        self, batch: Batch, scorers: Scorer | Sequence[Scorer], classes: Dim, blank_index: int, ranking: Ranking
    ) -> None:
        scorers = as_scorers(scorers)
        for scorer in scorers:
            require_same_labels(scorer, scorer.vocab_dim, classes, blank_index)
        self.tree, self.blank_index, self._ranking = PrefixTree(batch.size), blank_index, ranking
        self._states = [PrefixStates(scorer, self.tree, batch) for scorer in scorers]

    def add_label_scores(self, log_probs: Floats, nodes: Ints, keep: Ints) -> None:
        """Add the scorers' share to ``log_probs[nodes, classes]``. They have none in the blank."""
        if self._states:
            blanks = log_probs[:, self.blank_index].copy()
            for states in self._states:
                log_probs[:, : states.scorer.vocab_dim.width] += self._scores(states, nodes, keep)
            log_probs[:, self.blank_index] = blanks

    def finish(self, sequences: Ints, nodes: Ints, scores: Floats, keep: Ints) -> None:
        """Rank these hypotheses, with the scores of the scorers' end labels."""
        for states in self._states:
            if states.scorer.end_label is not None:
                scores = scores + self._scores(states, nodes, keep)[:, states.scorer.end_label]
        found = [self.tree.labels(node) for node in nodes.tolist()]
        scores = self._ranking.normalized(scores, [len(labels) for labels in found])
        for sequence, labels, score in zip(sequences, found, scores, strict=True):
            self._ranking.add(sequence, labels, score)

    @staticmethod
    def _scores(states: PrefixStates, nodes: Ints, keep: Ints) -> Floats:
        dim = Dim(len(nodes), name="hypotheses")
        return weighted(states.scorer, states.outputs(nodes, dim, keep), (dim,))
