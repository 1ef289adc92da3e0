"""The transducer loss by the forward algorithm. The framework differentiates the loop.

Node (t, u) of the lattice stands before frame t, with u labels emitted. A blank leads on to (t + 1, u), and a label to
(t, u + 1). So the nodes with one sum t + u, a diagonal, depend only on the diagonal before.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from seqloom.backend.compositions.ctc import IMPOSSIBLE
from seqloom.backend.primitives import Array

if TYPE_CHECKING:
    from seqloom.backend.kernels import Backend


def transducer_loss(
    backend: Backend, scores: Array, labels: Array, lengths: Array, label_lengths: Array, blank: int, normalize: bool
) -> Array:
    """``-log p(labels | scores [n, t, u + 1, classes])``, or 0 without gradient where no alignment exists.

    The int32 ``labels [n, u + 1]`` are in range beyond their lengths too. The scores may hold anything there.
    """
    count, frames, width, _ = backend.shape(scores)
    dtype, device = backend.dtype(scores), backend.device(scores)
    lengths, label_lengths = (backend.to_device(n, device) for n in (lengths, label_lengths))
    times, places = backend.arange(frames, "int32", device), backend.arange(width, "int32", device)
    is_node = backend.binary(
        "logical_and",
        backend.binary("less", backend.expand_axes(times, [1, 2]), backend.expand_axes(lengths, [1, 2, 3])),
        backend.binary("less_equal", backend.expand_axes(places, [1]), backend.expand_axes(label_lengths, [1, 2, 3])),
    )
    if normalize:  # NaN in the padding would come back through the softmax as a gradient.
        scores = backend.log_softmax(backend.where(is_node, scores, 0.0), 3)
    symbols = backend.pad(backend.expand_axes(labels, [1, 3]), 3, 1, 0, blank)
    # Sums along a path reach the thousands, where float32 would blur the differences that the gradient consists of.
    edges = backend.cast(backend.take_along(scores, symbols, 3), "float64")
    edges = backend.binary("maximum", backend.where(is_node, edges, IMPOSSIBLE), IMPOSSIBLE)
    blanks, emissions = backend.split(_by_diagonal(backend, edges), [1, 1], 2)
    arrivals = backend.concat([blanks, backend.slice(backend.pad(emissions, 3, 1, 0, IMPOSSIBLE), 3, 0, width)], 2)
    sources = backend.concat([places, backend.binary("maximum", places - 1, 0)], 0)

    def advance(diagonal: Array, arriving: Array) -> Array:
        routes = backend.reshape(backend.take(diagonal, sources, 1), (count, 2, width))
        return backend.logsumexp(backend.binary("add", routes, arriving), [1])

    start = backend.pad(backend.full((count, 1), 0.0, "float64", device), 1, 0, width - 1, IMPOSSIBLE)
    diagonals = backend.scan(advance, arrivals, backend.reshape(start, (count, width)))
    last = backend.take_along(diagonals, backend.expand_axes(lengths + label_lengths, [0, 2]), 0)
    total = backend.reshape(backend.take_along(last, backend.expand_axes(label_lengths, [0, 2]), 2), [count])
    losses = backend.where(backend.binary("less", total, IMPOSSIBLE / 2), 0.0, backend.binary("sub", 0.0, total))
    return backend.cast(losses, dtype)


def _by_diagonal(backend: Backend, edges: Array) -> Array:
    """From ``[n, t, u, 2]`` to ``[t + u, n, 2, u]``. Rows that are read one entry too short start one later each."""
    count, frames, width, _ = backend.shape(edges)
    diagonals = frames + width - 1
    rows = backend.pad(backend.transpose(edges, (0, 3, 2, 1)), 3, 0, width, IMPOSSIBLE)
    flat = backend.slice(backend.reshape(rows, (count, 2, width * (diagonals + 1))), 2, 0, width * diagonals)
    return backend.transpose(backend.reshape(flat, (count, 2, width, diagonals)), (3, 0, 1, 2))
