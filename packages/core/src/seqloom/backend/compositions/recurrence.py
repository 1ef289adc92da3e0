"""Loops over time, and the LSTM."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from seqloom.backend.primitives import Array

if TYPE_CHECKING:
    from seqloom.backend.kernels import Backend


def scan(backend: Backend, step: Callable[[Array, Array], Array], inputs: Array, state: Array) -> Array:
    """See ``Backend.scan``."""
    length, *entry = backend.shape(inputs)
    states = [backend.expand_axes(state, [0])]
    if not backend.is_tracing():
        for x in backend.split(inputs, [1] * length, 0) if length else ():
            state = step(state, backend.reshape(x, entry))
            states.append(backend.expand_axes(state, [0]))
        return backend.concat(states, 0)
    shape = backend.shape(state)

    def advance(carried: list[Array]) -> list[Array]:
        position, state, history = carried
        state = step(backend.reshape(state, shape), backend.reshape(backend.take(inputs, position, 0), entry))
        return [position + 1, state, backend.concat([history, backend.expand_axes(state, [0])], 0)]

    end = backend.full((), length, "int32", backend.device(inputs))
    start = [backend.full([1], 0, "int32", backend.device(inputs)), state, states[0]]
    history = backend.while_loop(lambda xs: backend.binary("less", backend.reshape(xs[0], ()), end), advance, start)[2]
    return backend.reshape(history, (length + 1, *shape))


def lstm(
    backend: Backend, x: Array, lengths: Array, h: Array, c: Array, ff: Array, rec: Array, bias: Array | None
) -> tuple[Array, Array, Array]:
    """See ``Backend.lstm``. The loop's state is h and c side by side."""
    size, rec = backend.shape(rec)[1], backend.transpose(rec, (1, 0))
    inputs = backend.linear(x, backend.transpose(ff, (1, 0)), bias)

    def gated(gate: Array, values: Array) -> Array:
        return backend.binary("mul", backend.unary("sigmoid", gate), values)

    def step(state: Array, gates: Array) -> Array:
        h, c = backend.split(state, [size, size], 1)
        gates = backend.cast(backend.binary("add", gates, backend.matmul(h, rec)), backend.dtype(state))
        write, keep, candidate, read = backend.split(gates, [size] * 4, 1)
        c = backend.binary("add", gated(keep, c), gated(write, backend.unary("tanh", candidate)))
        return backend.concat([gated(read, backend.unary("tanh", c)), c], 1)

    states = backend.scan(step, inputs, backend.concat([h, c], 1))
    last = backend.take_along(states, backend.expand_axes(lengths, [0, 2]), 0)
    h, c = backend.split(backend.reshape(last, (backend.shape(h)[0], 2 * size)), [size, size], 1)
    width = backend.shape(x)[0]
    real = backend.binary("less", backend.expand_axes(backend.arange(width, "int32", backend.device(x)), [1]), lengths)
    y = backend.slice(backend.slice(states, 0, 1, width + 1), 2, 0, size)
    return backend.where(backend.expand_axes(real, [2]), y, 0.0), h, c
