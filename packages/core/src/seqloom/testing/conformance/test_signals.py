"""The fused kernels of convolution, pooling and the Fourier transform."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from seqloom.backend import Array, Backend
from seqloom.testing.conformance.checks import Against, finite_differences, has_gradients, in_float64
from seqloom.testing.conformance.samples import FLOATS, INF, PRECISIONS, Values, floats, sample


def windows(x: Values, sizes: Sequence[int], strides: Sequence[int], dilations: Sequence[int]) -> Values:
    """``[n, spatial..., c]`` as ``[n, places..., c, position in the window]``."""
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(sizes, dilations, strict=True)]
    view = np.lib.stride_tricks.sliding_window_view(x, spans, tuple(range(1, len(sizes) + 1)))
    view = view[tuple(slice(None, None, step) for step in (1, *strides, 1, *dilations))]
    return np.reshape(view, (*view.shape[: x.ndim], np.prod(sizes)))


def conv(x: Values, weight: Values, bias: Any, *, strides: Any, dilations: Any, padding: Any, groups: int) -> Any:
    patches = windows(np.pad(x, [(0, 0), *padding, (0, 0)]), weight.shape[2:], strides, dilations)
    parts = zip(np.split(patches, groups, -2), np.split(weight.reshape(*weight.shape[:2], -1), groups), strict=True)
    y = np.concatenate([np.einsum("...iw,oiw->...o", *part) for part in parts], -1)
    return y if bias is None else y + bias


def test_conv(against: Against) -> None:
    check = against("conv", in_float64(conv))
    plain = {"strides": [1], "dilations": [1], "padding": [(1, 1)], "groups": 1}
    for dtype in PRECISIONS:
        check(sample(2, 4, 2, dtype=dtype), sample(3, 2, 3, dtype=dtype), sample(3, dtype=dtype), **plain)
    check(sample(1, 7, 2), sample(2, 2, 2), None, strides=[2], dilations=[3], padding=[(2, 0)], groups=1)
    check(sample(1, 4, 4), sample(6, 2, 2), sample(6), **{**plain, "groups": 2})
    check(sample(2, 4, 3), sample(3, 1, 3), sample(3), **{**plain, "groups": 3})
    check(sample(1, 5, 2), sample(4, 1, 2), None, **{**plain, "groups": 2, "strides": [2]})
    check.values(sample(2, 0, 2), sample(3, 2, 2), sample(3), **plain)
    check.values(sample(0, 4, 2), sample(3, 2, 2), sample(3), **plain)
    check.values(sample(0, 4, 2), sample(4, 1, 2), sample(4), **{**plain, "groups": 2})
    image, volume = sample(1, 5, 4, 2), sample(1, 3, 2, 3, 1)
    check(image, sample(2, 2, 3, 2), sample(2), strides=[2, 1], dilations=[1, 2], padding=[(1, 1), (0, 1)], groups=1)
    check(volume, sample(2, 1, 2, 1, 2), None, strides=[1, 1, 2], dilations=[1] * 3, padding=[(0, 1)] * 3, groups=1)


def test_max_pool(against: Against) -> None:
    check = against("max_pool", lambda x, *, sizes, strides, dilations: windows(x, sizes, strides, dilations).max(-1))
    for dtype in (*FLOATS, "int32"):
        check(sample(2, 5, 2, dtype=dtype), sizes=[2], strides=[2], dilations=[1])
    check(sample(1, 7, 2), sizes=[3], strides=[1], dilations=[2])
    check(sample(1, 5, 4, 2), sizes=[3, 1], strides=[2, 3], dilations=[1, 1])
    check(sample(1, 3, 2, 3, 1), sizes=[2, 2, 2], strides=[1, 1, 1], dilations=[1, 1, 1])
    check.ties(np.ones((1, 4, 1), "float32"), sizes=[3], strides=[1], dilations=[1])
    check.values(floats(-INF, -INF, 1).reshape(1, 3, 1), sizes=[2], strides=[1], dilations=[1])
    check.values(sample(0, 5, 2), sizes=[2], strides=[2], dilations=[1])


def transposed_conv(x: Values, weight: Values, *, strides: Sequence[int]) -> Values:
    places, sizes = x.shape[1:-1], weight.shape[2:]
    y = np.zeros((len(x), *(np.subtract(places, 1) * strides + sizes), weight.shape[1]))
    for place in np.ndindex(places):
        window = [slice(i * stride, i * stride + size) for i, stride, size in zip(place, strides, sizes, strict=True)]
        y[:, *window] += np.einsum("ni,io...->n...o", x[:, *place], weight)
    return y


def test_transposed_conv(against: Against) -> None:
    check = against("transposed_conv", in_float64(transposed_conv))
    for dtype in FLOATS:
        check(sample(2, 3, 2, dtype=dtype), sample(2, 3, 3, dtype=dtype), strides=[2])
    check(sample(1, 2, 2), sample(2, 1, 2), strides=[3])  # The windows leave gaps.
    check(sample(1, 2, 3, 2), sample(2, 2, 2, 1), strides=[1, 2])
    check.values(sample(1, 2, 1, 2, 1), sample(1, 2, 2, 2, 1), strides=[2, 1, 1])
    check.values(sample(0, 3, 2), sample(2, 3, 3), strides=[2])


def test_rfft(against: Against, subject: Backend, device: str) -> None:
    check = against("rfft", lambda x, length: np.fft.rfft(x, length).astype(np.result_type(x, np.complex64)))
    for dtype in FLOATS:
        check(sample(2, 6, dtype=dtype), 6)
    check(sample(2, 1, 5), 8)
    check(sample(3), 7)
    check(sample(0, 4), 6)
    against("unary", lambda op, x: abs(x))("abs", np.array([3 + 4j], "complex64"))
    if has_gradients(subject):

        def magnitude(xs: list[Array]) -> Array:
            return subject.reduce("sum", subject.unary("abs", subject.rfft(xs[0], 8)), [0])

        (actual,) = subject.gradients(magnitude, [subject.from_numpy(sample(5, dtype="float64"), device)])
        (expected,) = finite_differences(lambda xs: abs(np.fft.rfft(xs[0], 8)).sum(), [sample(5, dtype="float64")])
        np.testing.assert_allclose(subject.to_numpy(actual), expected, atol=1e-5)
