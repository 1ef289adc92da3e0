"""The fused kernels: what a backend may override to be faster.

Each has a composition of primitives, which is both the default and the reference that an override is tested against.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from seqloom.backend.compositions import activations, ctc, distances, recurrence, windows
from seqloom.backend.dtypes import HALF_PRECISION, lowest
from seqloom.backend.primitives import Array, Primitives, Scalar, Size
from seqloom.errors import BackendError


class Backend(Primitives):
    """The class that a backend derives from. It has to implement the abstract methods, the primitives.

    They work on raw arrays and non-negative axis numbers, and know nothing of dims, masks or padding. Any axis may have
    size 0. Core has already converted the operands of a call to one dtype. The other methods have defaults, which suit
    an eager framework on the CPU or are composed of primitives.

    Later releases add methods with defaults, so give a subclass's own helpers a leading underscore.
    """

    # Rearranging

    def expand_axes(self, x: Array, axes: Sequence[int]) -> Array:
        """Insert axes of size 1, which are ``axes`` of the result."""
        shape = list(self.shape(x))
        for axis in sorted(axes):
            shape.insert(axis, 1)
        return self.reshape(x, shape)

    def split(self, x: Array, sizes: Sequence[Size], axis: int) -> Sequence[Array]:
        """Cut ``axis`` into consecutive parts, whose sizes add up to its own."""
        parts, start = [], 0
        for size in sizes:
            parts.append(self.slice(x, axis, start, start + size))
            start = start + size
        return parts

    def pad(self, x: Array, axis: int, before: Size, after: Size, value: Scalar = 0) -> Array:
        """Lengthen ``axis`` at both ends with a constant."""
        shape, dtype, device = self.shape(x), self.dtype(x), self.device(x)
        head, tail = (self.full((*shape[:axis], n, *shape[axis + 1 :]), value, dtype, device) for n in (before, after))
        return self.concat([head, x, tail], axis)

    def embedding(self, table: Array, indices: Array) -> Array:
        """The rows of a matrix for ``indices`` of any shape."""
        shape = self.shape(indices)
        rows = self.take(table, self.reshape(indices, [math.prod(shape)]), 0)
        return self.reshape(rows, (*shape, self.shape(table)[1]))

    # Element-wise

    def activation(self, name: str, x: Array) -> Array:
        """Apply "relu", "rsqrt", "silu", "gelu", "log_sigmoid", "elu" or "selu". Leave other names to ``super()``."""
        return activations.ACTIVATIONS[name](self, x)

    def dropout(self, x: Array, probability: float) -> Array:
        """Set each element to 0 with that probability, and scale the others so that the expected value stays."""
        draws = self.random("uniform", self.shape(x), "float32", self.device(x))
        keep = self.cast(self.binary("greater_equal", draws, probability), self.dtype(x))
        return self.binary("mul", x, self.binary("mul", keep, 1 / (1 - probability)))

    # Reductions

    def mean(self, x: Array, axes: Sequence[int]) -> Array:
        """The mean of floats over ``axes``, which are not empty."""
        shape, wide = self.shape(x), self._widen(x)
        count = self.full((), math.prod(shape[axis] for axis in axes), self.dtype(wide), self.device(x))
        return self.cast(self.binary("truediv", self.reduce("sum", wide, axes), count), self.dtype(x))

    def logsumexp(self, x: Array, axes: Sequence[int]) -> Array:
        """``log(sum(exp(x)))`` over ``axes``, without overflow."""
        peak = self.stop_gradient(self.reduce("max", x, axes))
        peak = self.where(self.unary("is_finite", peak), peak, 0.0)
        total = self.reduce("sum", self.unary("exp", self.binary("sub", x, self.expand_axes(peak, axes))), axes)
        return self.binary("add", self.unary("log", total), peak)

    def log_softmax(self, x: Array, axis: int) -> Array:
        """Normalise scores to log-probabilities along ``axis``."""
        x = self._below_peak(x, axis)
        total = self.reduce("sum", self.unary("exp", x), [axis])
        return self.binary("sub", x, self.expand_axes(self.unary("log", total), [axis]))

    def softmax(self, x: Array, axis: int) -> Array:
        """Normalise scores to probabilities along ``axis``."""
        weights = self.unary("exp", self._below_peak(x, axis))
        return self.binary("truediv", weights, self.expand_axes(self.reduce("sum", weights, [axis]), [axis]))

    # Layers

    def linear(self, x: Array, weight: Array, bias: Array | None) -> Array:
        """``x [..., in]`` times ``weight [in, out]``, plus ``bias [out]``."""
        *leading, size = self.shape(x)
        y = self.matmul(self.reshape(x, (math.prod(leading), size)), weight)
        y = y if bias is None else self.binary("add", y, self.cast(bias, self.dtype(y)))
        return self.reshape(y, (*leading, self.shape(weight)[1]))

    def rms_norm(self, x: Array, scale: Array | None, bias: Array | None, eps: float) -> Array:
        """Divide the last axis by its root mean square, then scale and shift it. ``x`` may have a lower precision."""
        last, wide = [len(self.shape(x)) - 1], self._widen(x)
        power = self.expand_axes(self.mean(self.binary("mul", wide, wide), last), last)
        return self.cast(self._standardize(wide, power, scale, bias, eps), self.dtype(x))

    def layer_norm(self, x: Array, scale: Array | None, bias: Array | None, eps: float) -> Array:
        """Like ``rms_norm``, after subtracting the mean."""
        last, wide = [len(self.shape(x)) - 1], self._widen(x)
        centred = self.binary("sub", wide, self.expand_axes(self.mean(wide, last), last))
        return self.cast(self.rms_norm(centred, scale, bias, eps), self.dtype(x))

    def batch_norm(self, x: Array, scale: Array | None, bias: Array | None, eps: float) -> tuple[Array, Array, Array]:
        """Standardise each column of a matrix. Also gives their means and biased variances, without gradient."""
        wide = self._widen(x)
        mean = self.mean(wide, [0])
        centred = self.binary("sub", wide, mean)
        variance = self.mean(self.binary("mul", centred, centred), [0])
        y = self.cast(self._standardize(centred, variance, scale, bias, eps), self.dtype(x))
        return y, self.stop_gradient(mean), self.stop_gradient(variance)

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
        """``softmax(scale * query [..., n, k] . keys [..., m, k] + bias)`` times ``values [..., m, v]``.

        The three have the same leading shape. ``mask`` and ``bias`` have their rank and broadcast to ``[..., n, m]``.
        The mask is true for the keys that count, of which each query has at least one. ``causal``, which never comes
        with a mask, hides key j from query i if j > i. ``dropout`` acts on the weights.
        """
        last = len(self.shape(keys)) - 1
        scores = self.matmul(self.binary("mul", query, scale), self.transpose(keys, [*range(last - 1), last, last - 1]))
        if bias is not None:
            scores = self.binary("add", scores, self.cast(bias, self.dtype(scores)))
        if causal:
            rows, columns = (self.arange(n, "int32", self.device(query)) for n in self.shape(scores)[-2:])
            mask = self.binary("less_equal", columns, self.expand_axes(rows, [1]))
        if mask is not None:
            scores = self.where(mask, scores, lowest(self.dtype(scores)))
        weights = self.softmax(scores, last)
        return self.matmul(self.dropout(weights, dropout) if dropout else weights, values)

    def packed_attention(
        self,
        query: Array,
        keys: Array,
        values: Array,
        query_lengths: Sequence[int],
        key_lengths: Sequence[int],
        *,
        scale: float,
        by_distance: tuple[Array, Array] | None = None,
        causal: bool = False,
        dropout: float = 0.0,
    ) -> Array:
        """``attention`` within each sequence, where operands and result are ``[rows, heads, features]``.

        The sequences lie end to end, and none is empty. In self-attention, ``by_distance`` may be a second query and an
        encoding ``[heads, features, distances]``, whose product at key minus query is added to the scaled score. The
        distance 0 is in the middle.
        """
        parts = [
            self.split(self.expand_axes(self.transpose(x, (1, 0, 2)), [0]), lengths, 2)
            for x, lengths in ((query, query_lengths), (keys, key_lengths), (values, key_lengths))
        ]
        biases = distances.biases(self, *by_distance, query_lengths) if by_distance else [None] * len(query_lengths)
        results = [
            self.transpose(
                self.attention(q, k, v, scale=scale, bias=bias, causal=causal, dropout=dropout), (0, 2, 1, 3)
            )
            for q, k, v, bias in zip(*parts, biases, strict=True)
        ]
        return self.reshape(self.concat(results, 1), (*self.shape(query)[:2], self.shape(values)[2]))

    def attends_ragged(self, x: Array, width: Size, *, fused: bool) -> bool:
        """Whether ``ragged_attention`` is the fastest way for keys like ``x``, in sequences of up to ``width``.

        ``fused`` says that there is neither a bias nor dropout.
        """
        return False

    def ragged_attention(
        self,
        query: Array,
        keys: Array,
        values: Array,
        offsets: tuple[Array, Array],
        widths: tuple[Size, Size],
        *,
        scale: float,
        by_distance: tuple[Array, Array] | None = None,
        causal: bool = False,
        dropout: float = 0.0,
    ) -> Array | None:
        """``packed_attention`` with the lengths on the device, or None for operands that core has to pad after all.

        The int32 ``offsets`` of the queries and of the keys hold each sequence's first row, and then the end of the
        last. Rows behind that may get any result and gradient. A sequence may be empty, and without keys gives 0.
        """
        return None

    def shift_rows(self, x: Array, keys: Size) -> Array:
        """Turn ``[..., queries, distances]`` into ``[..., queries, keys]``. Distances rise from ``1 - queries``."""
        return distances.shift_rows(self, x, keys)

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
        """Cross-correlate ``x [n, spatial..., in]`` with ``weight [out, in / groups, window...]``, channels last.

        There are one to three spatial axes, and ``padding`` gives the zeros before and after each. At least one window
        fits.
        """
        return windows.conv(self, x, weight, bias, strides, dilations, padding, groups)

    def transposed_conv(self, x: Array, weight: Array, *, strides: Sequence[int]) -> Array:
        """Add up ``weight [in, out, window...]`` times each position of ``x [n, spatial..., in]``, ``strides`` apart.

        No spatial axis is empty. One of size L gets ``(L - 1) * stride + window`` positions, and channels stay last.
        """
        return windows.transposed_conv(self, x, weight, strides)

    def rfft(self, x: Array, length: int) -> Array:
        """The ``length // 2 + 1`` Fourier coefficients of the last axis, filled up with zeros to ``length``.

        ``x`` is float32 or float64, and the size of that axis is an int. The result is complex64 or complex128.
        """
        dtype = "complex128" if self.dtype(x) == "float64" else "complex64"
        waves = np.fft.rfft(np.eye(self.shape(x)[-1]), length).astype(dtype)
        return self.linear(self.cast(x, dtype), self.from_numpy(waves, self.device(x)), None)

    def max_pool(self, x: Array, *, sizes: Sequence[int], strides: Sequence[int], dilations: Sequence[int]) -> Array:
        """The maximum of each whole window of ``x [n, spatial..., channels]``. At least one window fits."""
        return windows.max_pool(self, x, sizes, strides, dilations)

    def scan(self, step: Callable[[Array, Array], Array], inputs: Array, state: Array) -> Array:
        """``state``, and then ``state = step(state, x)`` for each entry of ``inputs``, along a new first axis."""
        return recurrence.scan(self, step, inputs, state)

    def lstm(
        self, x: Array, lengths: Array, h: Array, c: Array, ff_weight: Array, rec_weight: Array, bias: Array | None
    ) -> tuple[Array, Array, Array]:
        """Run ``x [t, n, in]`` from ``h`` and ``c [n, out]``. Gives all h, and the h and c after each int32 length.

        The weights are ``[4 * out, in]`` and ``[4 * out, out]``, in blocks for the input gate, the forget gate, the
        candidate and the output gate. Beyond the lengths ``x`` is moderate in size, and the first result is 0.
        """
        return recurrence.lstm(self, x, lengths, h, c, ff_weight, rec_weight, bias)

    # How a block of code is computed

    def mixed_precision(self, dtype: str | None) -> AbstractContextManager[object]:
        """A context in which matrix products and convolutions compute in ``dtype``, or for None in their own."""
        if dtype is not None:
            raise BackendError(f"the backend {self.name!r} has no mixed precision.")
        return nullcontext()

    def recomputing(self) -> AbstractContextManager[object]:
        """A context whose intermediate results the backward pass may compute again, to save keeping them."""
        return nullcontext()

    # Losses

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        """``-log softmax(logits [n, classes])`` at the integer ``labels [n]``."""
        picked = self.take_along(self.log_softmax(logits, 1), self.expand_axes(labels, [1]), 1)
        return self.unary("neg", self.reshape(picked, self.shape(labels)))

    def ctc_loss(
        self, scores: Array, labels: Array, lengths: Array, label_lengths: Array, *, blank: int, normalize: bool
    ) -> Array:
        """``-log p(labels [n, u] | scores [n, t, classes])``, or 0 without gradient where no alignment exists.

        The scores are logits if ``normalize`` is set, and else taken as log-probabilities. The lengths are int32
        vectors, maybe on the host. Labels are in range beyond their lengths too. No axis is empty.
        """
        log_probs = self.log_softmax(self._widen(scores), 2) if normalize else self._widen(scores)
        return ctc.ctc_loss(self, log_probs, labels, lengths, label_lengths, blank)

    def _below_peak(self, x: Array, axis: int) -> Array:
        return self.binary("sub", x, self.expand_axes(self.stop_gradient(self.reduce("max", x, [axis])), [axis]))

    def _widen(self, x: Array) -> Array:
        return self.cast(x, "float32") if self.dtype(x) in HALF_PRECISION else x

    def _standardize(self, x: Array, variance: Array, scale: Array | None, bias: Array | None, eps: float) -> Array:
        y = self.binary("mul", x, self.activation("rsqrt", self.binary("add", variance, eps)))
        y = y if scale is None else self.binary("mul", y, self.cast(scale, self.dtype(y)))
        return y if bias is None else self.binary("add", y, self.cast(bias, self.dtype(y)))
