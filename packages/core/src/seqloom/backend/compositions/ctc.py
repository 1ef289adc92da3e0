"""The CTC loss by the forward algorithm. The framework differentiates the loop."""

from __future__ import annotations

from typing import TYPE_CHECKING

from seqloom.backend.primitives import Array

if TYPE_CHECKING:
    from seqloom.backend.kernels import Backend

# Stands for log(0). With -inf itself, unreachable states would give NaN gradients.
IMPOSSIBLE = -1e30


def ctc_loss(
    backend: Backend,
    log_probs: Array,
    labels: Array,
    lengths: Array,
    label_lengths: Array,
    blank: int,
    *,
    label_loop: bool = True,
    best_only: bool = False,
) -> Array:
    """See ``Backend.ctc_loss``. The states of a sequence are blank, label, blank, ..., label, blank.

    Without ``label_loop`` a label lasts one frame. ``best_only`` scores the best alignment in place of their sum.
    """
    count, frames, _ = backend.shape(log_probs)
    dtype, device = backend.dtype(log_probs), backend.device(log_probs)
    lengths, label_lengths = (backend.expand_axes(backend.to_device(n, device), [1]) for n in (lengths, label_lengths))
    states = 2 * backend.shape(labels)[1] + 1
    pairs = backend.pad(backend.expand_axes(backend.cast(labels, "int32"), [2]), 2, 1, 0, blank)
    symbols = backend.pad(backend.reshape(pairs, (count, states - 1)), 1, 0, 1, blank)
    emissions = backend.take_along(log_probs, backend.expand_axes(symbols, [1]), 2)

    def shifted(x: Array, by: int, value: float) -> Array:
        return backend.slice(backend.pad(x, 1, by, 0, value), 1, 0, states)

    def combine(x: Array, axis: int) -> Array:
        return backend.reduce("max", x, [axis]) if best_only else backend.logsumexp(x, [axis])

    emissions = backend.binary("maximum", emissions, IMPOSSIBLE)
    is_label = backend.binary("equal", backend.binary("mod", backend.arange(states, "int32", device), 2), 1)
    may_skip = backend.binary("not_equal", symbols, shifted(symbols, 2, blank)) if label_loop else is_label

    def advance(scores: Array, frame: Array) -> Array:
        skipping = backend.where(may_skip, shifted(scores, 2, IMPOSSIBLE), IMPOSSIBLE)
        staying = scores if label_loop else backend.where(is_label, IMPOSSIBLE, scores)
        routes = [backend.expand_axes(route, [0]) for route in (staying, shifted(scores, 1, IMPOSSIBLE), skipping)]
        emitted, is_real = backend.split(frame, [states, 1], 1)
        updated = backend.binary("add", combine(backend.concat(routes, 0), 0), emitted)
        return backend.where(backend.binary("greater", is_real, 0), updated, scores)

    start = backend.pad(backend.full((count, 1), 0.0, dtype, device), 1, 0, states - 1, IMPOSSIBLE)
    # Unlike a while loop, a scan has a known length, without which XLA cannot compile the gradient.
    real = backend.cast(backend.binary("less", backend.arange(frames, "int32", device), lengths), dtype)
    by_frame = backend.transpose(backend.concat([emissions, backend.expand_axes(real, [2])], 2), (1, 0, 2))
    scores = backend.reshape(
        backend.slice(backend.scan(advance, by_frame, start), 0, frames, frames + 1), (count, states)
    )
    finals = [backend.take_along(x, 2 * label_lengths, 1) for x in (scores, shifted(scores, 1, IMPOSSIBLE))]
    total = combine(backend.concat(finals, 1), 1)
    return backend.where(backend.binary("less", total, IMPOSSIBLE / 2), 0.0, backend.unary("neg", total))
