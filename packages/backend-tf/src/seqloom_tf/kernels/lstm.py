"""The LSTM in a graph. Each op in a loop costs microseconds, so both loops keep only what needs the step before.

TensorFlow's BlockLSTM is faster only for small layers, and takes twice as long from 128 units on.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from seqloom.backend import Array


@tf.custom_gradient  # type: ignore[untyped-decorator]
def lstm_states(inputs: Array, h: Array, c: Array, weight: Array) -> tuple[tuple[Array, Array], Callable[..., Any]]:
    """All h and all c as ``[t + 1, n, out]``, from the given ones on.

    ``inputs [t, n, 4 * out]`` is added to ``h @ weight``, in blocks for the input gate, the forget gate, the candidate
    and the output gate.
    """
    length, size = tf.shape(inputs)[0], weight.shape[0]

    def advance(turn: Array, h: Array, c: Array, sums: Any, cells: Any) -> tuple[Any, ...]:
        total = tf.gather(inputs, turn) + tf.matmul(h, weight)
        write, keep, candidate, read = tf.split(total, 4, 1)
        c = tf.sigmoid(keep) * c + tf.sigmoid(write) * tf.tanh(candidate)
        return turn + 1, tf.sigmoid(read) * tf.tanh(c), c, sums.write(turn, total), cells.write(turn, c)

    start = 0, h, c, _history(inputs, 4 * size), _history(inputs, size)
    *_, sums, cells = _loop(lambda turn, *_: turn < length, advance, start)
    write, keep, candidate, read = tf.split(sums.stack()[:-1], 4, 2)
    write, keep, candidate, read = tf.sigmoid(write), tf.sigmoid(keep), tf.tanh(candidate), tf.sigmoid(read)
    cells = cells.stack()[:-1]
    squashed = tf.tanh(cells)
    all_h, all_c = tf.concat([h[None], read * squashed], 0), tf.concat([c[None], cells], 0)

    def backward(to_all_h: Array, to_all_c: Array) -> tuple[Array, ...]:
        to_all_h, to_all_c = tf.convert_to_tensor(to_all_h), tf.convert_to_tensor(to_all_c)
        h_by_c = read * (1 - tf.square(squashed))
        by_sums = [
            candidate * write * (1 - write),
            all_c[:-1] * keep * (1 - keep),
            write * (1 - tf.square(candidate)),
            squashed * read * (1 - read),
        ]
        factors, transposed = tf.concat(by_sums, 2), tf.transpose(weight)
        others = tf.stack([to_all_h[:-1], to_all_c[:-1], h_by_c, keep], 1)

        def retreat(turn: Array, to_h: Array, to_c: Array, to_sums: Any) -> tuple[Any, ...]:
            own_h, own_c, h_by_c, keep = tf.unstack(tf.gather(others, turn))
            to_c += to_h * h_by_c
            to_sum = tf.concat([to_c, to_c, to_c, to_h], 1) * tf.gather(factors, turn)
            return turn - 1, own_h + tf.matmul(to_sum, transposed), own_c + to_c * keep, to_sums.write(turn, to_sum)

        end = length - 1, to_all_h[-1], to_all_c[-1], _history(inputs, 4 * size)
        _, to_h, to_c, to_sums = _loop(lambda turn, *_: turn >= 0, retreat, end)
        to_inputs = to_sums.stack()[:-1]
        return to_inputs, to_h, to_c, tf.tensordot(all_h[:-1], to_inputs, [[0, 1], [0, 1]])

    return (all_h, all_c), backward


def _loop(condition: Callable[..., Array], body: Callable[..., Any], start: tuple[Any, ...]) -> Any:
    """A loop over a counter, two states and their histories. A state keeps what is known of its shape."""

    def turn(*carried: Any) -> tuple[Any, ...]:
        counter, h, c, *histories = body(*carried)
        return counter, tf.ensure_shape(h, start[1].shape), tf.ensure_shape(c, start[2].shape), *histories

    return tf.while_loop(condition, turn, start, parallel_iterations=1)


def _history(inputs: Array, size: int) -> tf.TensorArray:
    """Room for ``[n, size]`` at each step, and a last entry, since an empty list could not be stacked."""
    length, count, _ = tf.unstack(tf.shape(inputs))
    entries = tf.TensorArray(inputs.dtype, length + 1, element_shape=[None, size], infer_shape=False)
    return entries.write(length, tf.zeros([count, size], inputs.dtype))
