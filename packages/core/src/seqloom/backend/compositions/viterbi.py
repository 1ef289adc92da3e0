"""The likeliest CTC path, by the Viterbi algorithm."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from seqloom.backend.primitives import Array

if TYPE_CHECKING:
    from seqloom.backend.kernels import Backend


def best_ctc_path(
    backend: Backend, scores: Array, labels: Array, lengths: Array, label_lengths: Array, blank: int, label_loop: bool
) -> tuple[Array, Array]:
    """The int32 class and state of each frame of ``scores [n, t, classes]``. Label i is state 2i + 1.

    The int32 ``labels [n, u + 1]`` are in range beyond their lengths too. Frames beyond the lengths are blanks, and a
    sequence without a path stays in state 0.
    """
    (count, frames, _), device = backend.shape(scores), backend.device(scores)
    lengths, label_lengths = (backend.expand_axes(backend.to_device(n, device), [1]) for n in (lengths, label_lengths))
    width, final = 2 * backend.shape(labels)[1], 2 * label_lengths
    symbols = backend.reshape(backend.pad(backend.expand_axes(labels, [2]), 2, 1, 0, blank), (count, width))
    states = backend.broadcast_to(backend.expand_axes(backend.arange(width, "int32", device), [0]), (count, width))

    # The last state lies beyond all targets and is never reached, so it can stand for a move that is not allowed.
    is_label = backend.binary("equal", backend.binary("mod", states, 2), 1)
    differs = backend.binary("not_equal", symbols, backend.slice(backend.pad(symbols, 1, 2, 0, blank), 1, 0, width))
    moves = [
        states if label_loop else backend.where(is_label, -1, states),
        states - 1,
        backend.where(differs if label_loop else is_label, states - 2, -1),
    ]
    sources = backend.concat([backend.expand_axes(move, [1]) for move in moves], 1)
    sources = backend.where(backend.expand_axes(backend.binary("less_equal", states, final), [1]), sources, -1)
    sources = backend.cast(backend.where(backend.binary("less", sources, 0), width - 1, sources), "int64")
    flat_sources = backend.reshape(sources, (count, 3 * width))

    # Padding emits only blanks. With one more frame of it, every path ends in its final blank, at the same time.
    is_frame = backend.binary("less", backend.arange(frames + 1, "int32", device), lengths)
    of_padding = backend.where(is_label, -math.inf, backend.full((count, width), 0.0, backend.dtype(scores), device))
    scores = backend.pad(scores, 1, 0, 1)
    emissions = backend.take_along(scores, backend.expand_axes(symbols, [1]), 2)
    # Unshifted, the sums of a long recording grow until float32 cannot tell its paths apart.
    emissions = backend.binary("sub", emissions, backend.expand_axes(backend.reduce("max", scores, [2]), [2]))
    emissions = backend.where(backend.expand_axes(is_frame, [2]), emissions, backend.expand_axes(of_padding, [1]))

    def advance(best: Array, emitted: Array) -> Array:
        routes = backend.reshape(backend.take_along(best, flat_sources, 1), (count, 3, width))
        return backend.binary("add", backend.reduce("max", routes, [1]), emitted)

    def go_back(state: Array, best: Array) -> Array:
        options = backend.reshape(backend.take_along(sources, backend.expand_axes(state, [2]), 2), (count, 3))
        choice = backend.argmax(backend.take_along(best, options, 1), 1)
        return backend.take_along(options, backend.expand_axes(choice, [1]), 1)

    start = backend.where(backend.binary("equal", states, 0), of_padding, -math.inf)
    history = backend.scan(advance, backend.transpose(emissions, (1, 0, 2)), start)
    backwards = frames - backend.arange(frames, "int32", device)
    path = backend.scan(go_back, backend.take(history, backwards, 0), backend.cast(final, "int64"))
    path = backend.transpose(backend.reshape(backend.take(path, backwards, 0), (frames, count)), (1, 0))
    ends = backend.reshape(backend.slice(history, 0, frames + 1, frames + 2), (count, width))
    exists = backend.binary("greater", backend.take_along(ends, final, 1), -math.inf)
    path = backend.where(exists, backend.cast(path, "int32"), 0)
    return backend.take_along(symbols, path, 1), path
