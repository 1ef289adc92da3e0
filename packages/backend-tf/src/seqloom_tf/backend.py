"""The backend's class: the primitives, the fused kernels that TensorFlow has, and mixed precision."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import tensorflow as tf

from seqloom.backend import Array, Scalar, Size
from seqloom_tf.kernels import ctc
from seqloom_tf.kernels.lstm import lstm_states
from seqloom_tf.primitives import TensorFlowPrimitives, as_array, as_shape, under_xla, widened

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": tf.nn.relu,
    "rsqrt": tf.math.rsqrt,
    "log_sigmoid": tf.math.log_sigmoid,
    "elu": tf.nn.elu,
    "selu": tf.nn.selu,
}


class TensorFlowBackend(TensorFlowPrimitives):
    """The TensorFlow backend."""

    _low_precision: str | None = None

    @contextmanager
    def mixed_precision(self, dtype: str | None) -> Iterator[None]:
        """Inside the block, matrix products and convolutions compute in ``dtype``, and softmaxes in float32."""
        previous, self._low_precision = self._low_precision, dtype
        try:
            yield
        finally:
            self._low_precision = previous

    def _lowered(self, x: Array) -> Array:
        applies = self._low_precision and x.dtype.is_floating and x.dtype != tf.float64
        return tf.cast(x, self._low_precision) if applies else x

    def _raised(self, x: Array) -> Array:
        return widened(x) if self._low_precision else x

    def matmul(self, a: Array, b: Array) -> Array:
        return tf.matmul(self._lowered(a), self._lowered(b))

    def expand_axes(self, x: Array, axes: Sequence[int]) -> Array:
        for axis in sorted(axes):
            x = tf.expand_dims(x, axis)
        return x

    def split(self, x: Array, sizes: Sequence[Size], axis: int) -> Sequence[Array]:
        if not all(isinstance(size, int) for size in sizes):  # tf.split would forget even the sizes that are known.
            return super().split(x, sizes, axis)
        return list(tf.split(x, list(sizes), axis))

    def pad(self, x: Array, axis: int, before: Size, after: Size, value: Scalar = 0) -> Array:
        if all(isinstance(size, int) and size == 0 for size in (before, after)):
            return x
        margins = [[before, after] if other == axis else [0, 0] for other in range(x.shape.rank)]
        padded = tf.raw_ops.PadV2(input=x, paddings=margins, constant_values=as_array(value, x.dtype))
        padded.set_shape([None if other == axis else size for other, size in enumerate(x.shape)])
        return padded

    def embedding(self, table: Array, indices: Array) -> Array:
        return self.take(table, indices, 0)

    def activation(self, name: str, x: Array) -> Array:
        return _ACTIVATIONS[name](x) if name in _ACTIVATIONS else super().activation(name, x)

    def mean(self, x: Array, axes: Sequence[int]) -> Array:
        return tf.cast(tf.reduce_mean(widened(x), list(axes)), x.dtype)

    def log_softmax(self, x: Array, axis: int) -> Array:
        return tf.nn.log_softmax(self._raised(x), axis)

    def softmax(self, x: Array, axis: int) -> Array:
        return tf.nn.softmax(self._raised(x), axis)

    def linear(self, x: Array, weight: Array, bias: Array | None) -> Array:
        if x.shape.rank != 2:
            *leading, size = self.shape(x)
            rows = self.linear(self.reshape(x, (math.prod(leading), size)), weight, bias)
            return self.reshape(rows, (*leading, self.shape(weight)[1]))
        if x.shape[1] == 0:  # In a graph, oneDNN's product with a bias would abort the process.
            return _biased(self.full((self.shape(x)[0], weight.shape[1]), 0, self.dtype(self._lowered(x))), bias)
        return _biased(self.matmul(x, weight), bias)

    def attention(
        self,
        query: Array,
        keys: Array,
        values: Array,
        *,
        scale: float,
        mask: Array | None = None,
        bias: Array | None = None,
        causal: bool = False,
        dropout: float = 0.0,
    ) -> Array:
        scores = widened(tf.matmul(self._lowered(query * scale), self._lowered(keys), transpose_b=True))
        if causal:
            rows, columns = self.shape(scores)[-2:]
            mask = tf.range(columns) <= tf.range(rows)[:, None]
        if bias is not None or mask is not None:
            # Adding to the scores is faster than selecting among them, and leaves nothing to do for the gradient.
            offsets = as_array(0, scores.dtype) if bias is None else tf.cast(bias, scores.dtype)
            scores += offsets if mask is None else self.where(mask, offsets, -math.inf)
        values = self._lowered(values)
        weights = tf.cast(tf.nn.softmax(scores), values.dtype)
        return tf.matmul(self.dropout(weights, dropout) if dropout else weights, values)

    def conv(
        self,
        x: Array,
        weight: Array,
        bias: Array | None,
        *,
        strides: Sequence[int],
        dilations: Sequence[int],
        padding: Sequence[tuple[Size, Size]],
        groups: int,
    ) -> Array:
        channels, group_inputs, *window = weight.shape
        depthwise = groups > 1 and group_inputs == 1 and len(window) < 3 and len(set(strides)) == 1
        # On the CPU, TensorFlow has no gradient for other groups, nor for dilations.
        if (groups > 1 and not depthwise) or max(dilations) > 1 or not x.dtype.is_floating:
            return super().conv(x, weight, bias, strides=strides, dilations=dilations, padding=padding, groups=groups)
        x, filters = self._lowered(x), _as_filters(self._lowered(weight))
        for axis, (before, after) in enumerate(padding, 1):
            x = self.pad(x, axis, before, after)
        x = tf.ensure_shape(x, [*x.shape[:-1], groups * group_inputs])
        if depthwise:
            filters = tf.reshape(filters, [*[1, *window][-2:], groups, channels // groups])
            image = x if len(window) == 2 else tf.expand_dims(x, 1)
            y = tf.nn.depthwise_conv2d(image, filters, [1, strides[0], strides[0], 1], "VALID")
        else:
            y = tf.nn.convolution(x, filters, list(strides), "VALID", _channels_last(x))
        # For an empty batch, the oneDNN kernels that TensorFlow uses on some processors give the input's shape.
        count, *sizes, _ = self.shape(x)
        positions = [(size - taps) // stride + 1 for size, taps, stride in zip(sizes, window, strides, strict=True)]
        # Without the further axis, a graph's optimizer would take the reshape for needless, and drop it.
        return _biased(tf.squeeze(self.reshape(y, [1, count, *positions, channels]), 0), bias)

    def transposed_conv(self, x: Array, weight: Array, *, strides: Sequence[int]) -> Array:
        (count, *sizes, _), (_, channels, *window) = self.shape(x), weight.shape
        shape = [count, *((n - 1) * stride + w for n, stride, w in zip(sizes, strides, window, strict=True)), channels]
        x, filters = self._lowered(x), _as_filters(self._lowered(weight))
        return tf.nn.conv_transpose(x, filters, as_shape(shape), list(strides), "VALID", _channels_last(x))

    def rfft(self, x: Array, length: int) -> Array:
        # TensorFlow would fill up the axis itself, but not that of an empty array.
        return tf.signal.rfft(self.pad(x, x.shape.rank - 1, 0, length - x.shape[-1]), [length])

    def scan(self, step: Callable[[Array, Array], Array], inputs: Array, state: Array) -> Array:
        if tf.executing_eagerly():
            return super().scan(step, inputs, state)
        length = tf.shape(inputs)[0]
        entries = tf.TensorArray(inputs.dtype, length, element_shape=inputs.shape[1:]).unstack(inputs)

        def advance(turn: Array, state: Array, history: tf.TensorArray) -> tuple[Array, Array, tf.TensorArray]:
            state = tf.ensure_shape(step(state, entries.read(turn)), state.shape)
            return turn + 1, state, history.write(turn + 1, state)

        start = 0, state, tf.TensorArray(state.dtype, length + 1, element_shape=state.shape).write(0, state)
        return tf.while_loop(lambda turn, *_: turn < length, advance, start, maximum_iterations=length)[2].stack()

    def lstm(
        self, x: Array, lengths: Array, h: Array, c: Array, ff_weight: Array, rec_weight: Array, bias: Array | None
    ) -> tuple[Array, Array, Array]:
        if tf.executing_eagerly() or under_xla() or self._low_precision or not x.dtype == h.dtype == rec_weight.dtype:
            return super().lstm(x, lengths, h, c, ff_weight, rec_weight, bias)
        states = lstm_states(self.linear(x, tf.transpose(ff_weight), bias), h, c, tf.transpose(rec_weight))
        ends = tf.stack([lengths, tf.range(tf.size(lengths))], 1)
        is_real = tf.range(tf.shape(x)[0])[:, None] < lengths
        y = tf.ensure_shape(self.where(is_real[..., None], states[0][1:], 0.0), [*x.shape[:2], h.shape[1]])
        h, c = (tf.ensure_shape(tf.gather_nd(history, ends), h.shape) for history in states)
        return y, h, c

    def max_pool(self, x: Array, *, sizes: Sequence[int], strides: Sequence[int], dilations: Sequence[int]) -> Array:
        if x.dtype != tf.float32 or max(dilations) > 1:
            return super().max_pool(x, sizes=sizes, strides=strides, dilations=dilations)
        y = tf.nn.max_pool(x, [1, *sizes, 1], [1, *strides, 1], "VALID", _channels_last(x))
        return tf.where(tf.equal(y, tf.float32.min), -math.inf, y)  # The kernel starts from that finite number.

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, widened(logits))
        return losses if self._low_precision else tf.cast(losses, logits.dtype)

    def ctc_loss(
        self, scores: Array, labels: Array, lengths: Array, label_lengths: Array, *, blank: int, normalize: bool
    ) -> Array:
        # The kernel cannot be compiled, adds in float32, and needs a class besides the blank.
        if under_xla() or scores.dtype == tf.float64 or scores.shape[2] == 1:
            return super().ctc_loss(scores, labels, lengths, label_lengths, blank=blank, normalize=normalize)
        return ctc.ctc_loss(widened(scores), labels, lengths, label_lengths, blank, normalize)


def _as_filters(weight: Array) -> Array:
    """From torch's order of axes to TensorFlow's, which has the window first."""
    return tf.transpose(weight, [*range(2, len(weight.shape)), 1, 0])


def _channels_last(x: Array) -> str:
    """This is the default format, but the eager gradients for three axes fail unless it is named."""
    return ("NWC", "NHWC", "NDHWC")[len(x.shape) - 3]


def _biased(y: Array, bias: Array | None) -> Array:
    return y if bias is None else tf.nn.bias_add(y, tf.cast(bias, y.dtype))
