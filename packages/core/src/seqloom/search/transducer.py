"""Greedy and beam search for transducers in which a label stays on its frame and a blank moves on to the next."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from seqloom.errors import DTypeError
from seqloom.ops.checks import feature_dim_of
from seqloom.search.arguments import as_blank, require_beam, require_count
from seqloom.search.batch import Batch, Floats, Ints
from seqloom.search.prefixes import Prefixes, PrefixStates
from seqloom.search.pruning import best_extensions
from seqloom.search.results import Hypotheses, Ranking
from seqloom.search.scorer import Scorer
from seqloom.search.scores import as_log_probs, require_logits, to_host
from seqloom.tensor import Dim, Layout, Tensor, arrange, wrap

# The greedy search looks for the next label in windows that double up to this many frames. That takes few calls of
# the joint network, and computes at most about twice the frames that are needed.
_MAX_WINDOW = 16


def transducer_search(
    encoded: Tensor,
    *,
    spatial_dim: Dim,
    vocab_dim: Dim,
    blank_index: int,
    predict: Callable[[Tensor, Any], tuple[Tensor, Any]],
    joint: Callable[[Tensor, Tensor], Tensor],
    beam_size: int,
    initial_state: Callable[..., Any] | None = None,
    start_label: int | None = None,
    max_labels_per_frame: int = 5,
    scorers: Scorer | Sequence[Scorer] = (),
    length_normalization: float = 0.0,
    n_best: int | None = None,
) -> Hypotheses:
    """The most likely label sequences for ``encoded``, which has ``{..., spatial_dim}`` and a feature dim.

    ``predict(labels, state)`` reads one label for each hypothesis and gives the prediction and the new state. It starts
    with ``start_label``, by default the blank, and ``initial_state(batch_dims=...)``, by default None.
    ``joint(frame, prediction)`` gives logits over ``vocab_dim``, which includes the blank.

    A beam of 1 is greedy, and scores its one alignment. A wider one sums over the alignments of equal hypotheses.
    After ``max_labels_per_frame`` labels on one frame, the blank has to follow. The other options, and the dims of
    the result, are those of ``ctc_search``.
    """
    require_beam(beam_size, n_best, length_normalization)
    require_count("max_labels_per_frame", max_labels_per_frame)
    if initial_state is not None and not callable(initial_state):
        raise DTypeError(
            "transducer_search needs as initial_state a function of batch_dims, such as a module's "
            f"default_initial_state, but got a {type(initial_state).__name__}."
        )
    blank_index, batch = as_blank(blank_index, vocab_dim), Batch.of_frames(encoded, spatial_dim)
    start_label = blank_index if start_label is None else start_label
    predictor = _Predictor(vocab_dim, start_label, predict, initial_state, encoded)
    ranking, lengths = Ranking(batch, n_best, length_normalization), batch.lengths(spatial_dim)
    if batch.size:
        with batch.backend.inference():
            prefixes = Prefixes(batch, scorers, vocab_dim, blank_index, ranking)
            model = _Model(encoded, spatial_dim, batch, predictor, joint, prefixes)
            if beam_size == 1:
                _greedy_search(model, prefixes, lengths, max_labels_per_frame)
            else:
                _beam_search(model, prefixes, lengths, max_labels_per_frame, beam_size)
    return ranking.result(vocab_dim)


class _Predictor(Scorer):
    """The prediction network is stepped as a scorer is, although what it gives is not scores."""

    def __init__(
        self,
        vocab_dim: Dim,
        start_label: int,
        predict: Callable[[Tensor, Any], tuple[Tensor, Any]],
        initial_state: Callable[..., Any] | None,
        like: Tensor,
    ) -> None:
        super().__init__(vocab_dim, start_label=start_label, end_label=None)
        self._predict, self._initial_state, self._like = predict, initial_state, like

    def __str__(self) -> str:
        return "predict"

    def initial_state(self, batch_dims: Sequence[Dim], context: Any) -> Any:
        return None if self._initial_state is None else self._initial_state(batch_dims=list(batch_dims))

    def step(self, labels: Tensor, state: Any, context: Any) -> tuple[Tensor, Any]:
        return self._predict(labels, state)


class _Model:
    """The transducer and its language models, as a function of a hypothesis and a frame."""

    def __init__(
        self,
        encoded: Tensor,
        spatial_dim: Dim,
        batch: Batch,
        predictor: _Predictor,
        joint: Callable[[Tensor, Tensor], Tensor],
        prefixes: Prefixes,
    ) -> None:
        self._batch, self._joint, self._prefixes, self._features = batch, joint, prefixes, feature_dim_of(encoded)
        raw = batch.flatten("encoded", encoded, (spatial_dim, self._features))
        _, self._width, size = batch.backend.shape(raw)
        self._frames = batch.backend.reshape(raw, (batch.size * self._width, size))
        self._predictions = PrefixStates(predictor, prefixes.tree, batch)
        self._called = False

    def log_probs(self, sequences: Ints, frames: Ints | int, nodes: Ints, keep: Ints) -> Floats:
        """``[nodes, classes]``. The states of all other nodes than these and ``keep`` may be forgotten."""
        backend, classes = self._batch.backend, self._predictions.scorer.vocab_dim
        dim, places = Dim(len(nodes), name="hypotheses"), sequences * self._width + frames
        raw = backend.take(self._frames, backend.from_numpy(places, self._batch.device), 0)
        frame = wrap(raw, Layout.padded((dim, self._features), self._features))
        logits = self._joint(frame, self._predictions.outputs(nodes, dim, keep))
        if not isinstance(logits, Tensor):
            raise DTypeError(f"joint must return a tensor of logits, but gave a {type(logits).__name__}.")
        log_probs = to_host("joint", as_log_probs(logits, classes), (dim, classes)).astype("float64")
        if not self._called:
            self._called = True
            require_logits("joint", backend.to_numpy(arrange(logits, (dim, classes))), logits.dtype)
        self._prefixes.add_label_scores(log_probs, nodes, keep)
        return log_probs


def _greedy_search(model: _Model, prefixes: Prefixes, lengths: Ints, limit: int) -> None:
    """Each round finds every sequence's next label, so the prediction network steps once for each label."""
    blank, count = prefixes.blank_index, len(lengths)
    active, nodes, scores = np.arange(count), np.arange(count), np.zeros(count)
    frames, on_frame = np.zeros(count, "int64"), np.zeros(count, "int64")
    while active.size:
        labels, window = np.full(count, blank), 2
        while (looking := active[(labels[active] == blank) & (frames[active] < lengths[active])]).size:
            real = np.arange(window) < (lengths - frames)[looking, None]
            rows, offsets = real.nonzero()
            owners = looking[rows]
            log_probs = model.log_probs(owners, frames[owners] + offsets, nodes[owners], nodes[active])
            best = np.where((offsets == 0) & (on_frame[owners] == limit), blank, log_probs.argmax(1))
            choices, gains = np.full(real.shape, blank), np.zeros(real.shape)
            choices[real], gains[real] = best, log_probs[np.arange(len(best)), best]
            blanks = np.logical_and.accumulate(real & (choices == blank), 1).sum(1)
            scores[looking] += gains.sum(1, where=np.arange(window) <= blanks[:, None])
            labels[looking] = choices[np.arange(len(looking)), np.minimum(blanks, window - 1)]
            frames[looking] += blanks
            on_frame[looking[blanks > 0]] = 0
            window = min(2 * window, _MAX_WINDOW)
        if (over := active[labels[active] == blank]).size:
            prefixes.finish(over, nodes[over], scores[over], nodes[active])
        active = active[labels[active] != blank]
        nodes[active] = prefixes.tree.extend(nodes[active], labels[active])
        on_frame[active] += 1


class _Beam(NamedTuple):
    """Hypotheses, in the order of their sequences and then best first."""

    sequences: Ints
    nodes: Ints
    scores: Floats


def _beam_search(model: _Model, prefixes: Prefixes, lengths: Ints, limit: int, beam_size: int) -> None:
    """On each frame, the ``front`` grows label by label. With a blank, its hypotheses join the next frame's beam."""
    sequences, nodes, scores = np.arange(len(lengths)), np.arange(len(lengths)), np.zeros(len(lengths))
    for frame in range(lengths.max() + 1):
        if (over := lengths[sequences] == frame).any():
            prefixes.finish(sequences[over], nodes[over], scores[over], nodes)
        front = _Beam(sequences[~over], nodes[~over], scores[~over])
        beam = _Beam(sequences[:0], nodes[:0], scores[:0])
        for emitted in range(limit + 1):
            if not front.nodes.size:
                break
            totals = model.log_probs(front.sequences, frame, front.nodes, beam.nodes) + front.scores[:, None]
            beam = _merged(beam, front._replace(scores=totals[:, prefixes.blank_index]), beam_size)
            if emitted < limit:
                front = _extended(front, totals, beam, prefixes, beam_size)
        sequences, nodes, scores = beam


def _merged(one: _Beam, other: _Beam, beam_size: int) -> _Beam:
    """The best of two beams, with the probabilities of equal hypotheses added."""
    sequences, nodes, scores = (np.concatenate(pair) for pair in zip(one, other, strict=True))
    nodes, first, places = np.unique(nodes, return_index=True, return_inverse=True)
    sums = np.full(len(nodes), -np.inf)
    np.logaddexp.at(sums, places, scores)
    order = np.lexsort((-sums, sequences[first]))
    best = order[(_ranks(sequences[first[order]]) < beam_size) & (sums[order] > -np.inf)]
    return _Beam(sequences[first[best]], nodes[best], sums[best])


def _extended(front: _Beam, totals: Floats, beam: _Beam, prefixes: Prefixes, beam_size: int) -> _Beam:
    """The front's best extensions by one label, of those that could enter the beam or add to one of its members."""
    sequences, nodes, _ = front
    floors = np.full(max(sequences[-1], beam.sequences.max(initial=0)) + 1, -np.inf)
    last = _ranks(beam.sequences) == beam_size - 1
    floors[beam.sequences[last]] = beam.scores[last]
    useful = totals > floors[sequences, None]
    parents, labels = prefixes.tree.edges(beam.nodes)
    order = np.argsort(nodes)
    rows = order[np.minimum(np.searchsorted(nodes, parents, sorter=order), len(nodes) - 1)]
    in_front = nodes[rows] == parents
    useful[rows[in_front], labels[in_front]] = True
    useful[:, prefixes.blank_index] = False

    rows = np.flatnonzero(useful.any(1))
    if not rows.size:
        return _Beam(sequences[:0], nodes[:0], totals[:0, 0])
    owners, starts, places = np.unique(sequences[rows], return_index=True, return_inverse=True)
    ranks = _ranks(places)
    grid = np.full((len(owners), ranks.max() + 1, totals.shape[1]), -np.inf)
    grid[places, ranks] = np.where(useful[rows], totals[rows], -np.inf)
    scores, chosen, labels = best_extensions(grid, np.zeros(grid.shape[:2]), beam_size)
    found = scores > -np.inf
    rows = rows[(starts[:, None] + chosen)[found]]
    return _Beam(sequences[rows], prefixes.tree.extend(nodes[rows], labels[found]), scores[found])


def _ranks(owners: Ints) -> Ints:
    """How many entries before each one have the same owner. The owners are sorted."""
    return np.arange(len(owners)) - np.searchsorted(owners, owners)
