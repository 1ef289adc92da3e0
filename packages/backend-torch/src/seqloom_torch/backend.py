"""The backend's class: the primitives, and the fused kernels that torch has."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager

import torch
import torch.nn.functional as F

from seqloom.backend import Array, Scalar, Size
from seqloom_torch import recomputation
from seqloom_torch.kernels import ctc, few_queries, lstm, varlen
from seqloom_torch.kernels.depthwise import Depthwise
from seqloom_torch.kernels.distance_attention import DistanceAttention
from seqloom_torch.kernels.packed_attention import PackedAttention
from seqloom_torch.kernels.short_attention import ShortAttention
from seqloom_torch.modes import is_watched
from seqloom_torch.primitives import TorchPrimitives

_MAX_TAPS_AS_PRODUCT = 25
_NO_LABEL = -(2**31)  # By default torch skips the label -100, which is out of range like any other.
_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": torch.relu,
    "rsqrt": torch.rsqrt,
    "silu": F.silu,
    "gelu": F.gelu,
    "log_sigmoid": F.logsigmoid,
    "elu": F.elu,
    "selu": F.selu,
}


def _widened(x: Array) -> Array:
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


def _low_precision(x: Array) -> torch.dtype | None:
    """The half-precision dtype in which a product with ``x`` would be computed on the CPU, if any."""
    if torch.is_autocast_enabled("cpu") and x.is_floating_point() and x.dtype != torch.float64:
        return torch.get_autocast_dtype("cpu")
    return x.dtype if x.dtype in (torch.float16, torch.bfloat16) else None


def _like(parameter: Array | None, x: Array) -> Array | None:
    return parameter if parameter is None or parameter.dtype == x.dtype else parameter.to(x.dtype)


class TorchBackend(TorchPrimitives):
    """The torch backend."""

    def expand_axes(self, x: Array, axes: Sequence[int]) -> Array:
        if len(axes) == 1:
            return x.unsqueeze(axes[0])
        return super().expand_axes(x, axes)

    def split(self, x: Array, sizes: Sequence[Size], axis: int) -> Sequence[Array]:
        return torch.split_with_sizes(x, sizes, axis)

    def pad(self, x: Array, axis: int, before: Size, after: Size, value: Scalar = 0) -> Array:
        if x.dtype == torch.int64 and value:  # F.pad passes the value as a double, which cannot hold every int64.
            return super().pad(x, axis, before, after, value)
        return F.pad(x, (0, 0) * (x.ndim - 1 - axis) + (before, after), value=value)

    def embedding(self, table: Array, indices: Array) -> Array:
        return F.embedding(indices, table)

    def activation(self, name: str, x: Array) -> Array:
        return _ACTIVATIONS[name](x)

    def dropout(self, x: Array, probability: float) -> Array:
        # On the CPU, drawing uniform numbers is much faster than the Bernoulli draws of F.dropout.
        return super().dropout(x, probability) if x.is_cpu else F.dropout(x, probability)

    def mean(self, x: Array, axes: Sequence[int]) -> Array:
        return x.mean(tuple(axes))

    def logsumexp(self, x: Array, axes: Sequence[int]) -> Array:
        return x.logsumexp(tuple(axes))

    def log_softmax(self, x: Array, axis: int) -> Array:
        return torch.log_softmax(x, axis)

    def softmax(self, x: Array, axis: int) -> Array:
        return torch.softmax(x, axis)

    def linear(self, x: Array, weight: Array, bias: Array | None) -> Array:
        if bias is None:
            return torch.matmul(x, weight)
        if x.ndim == 2:
            return torch.addmm(bias, x, weight)
        *leading, size = x.shape
        y = torch.addmm(bias, torch.reshape(x, (math.prod(leading), size)), weight)
        return torch.reshape(y, (*leading, *bias.shape))

    def rms_norm(self, x: Array, scale: Array | None, bias: Array | None, eps: float) -> Array:
        wide = _widened(x)
        y = F.rms_norm(wide, x.shape[-1:], _like(scale, wide), eps)
        return (y if bias is None else y + bias).to(x.dtype)

    def layer_norm(self, x: Array, scale: Array | None, bias: Array | None, eps: float) -> Array:
        if scale is not None and scale.dtype == x.dtype:
            y = torch.layer_norm(x, scale.shape, scale, bias, eps)
        else:
            wide = _widened(x)
            y = torch.layer_norm(wide, x.shape[-1:], _like(scale, wide), _like(bias, wide), eps)
        return y if y.dtype == x.dtype else y.to(x.dtype)

    def batch_norm(self, x: Array, scale: Array | None, bias: Array | None, eps: float) -> tuple[Array, Array, Array]:
        if self.is_tracing() or len(x) < 2:
            return super().batch_norm(x, scale, bias, eps)
        wide = _widened(x)
        # With a momentum of 1, the running statistics come out as the batch's own.
        mean, variance = wide.new_zeros(2, x.shape[1]).unbind()
        y = F.batch_norm(wide, mean, variance, _like(scale, wide), _like(bias, wide), True, 1.0, eps)
        return y.to(x.dtype), mean, variance * (1 - 1 / len(x))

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
        tracing = self.is_tracing()
        empty = not tracing and not (query.numel() and values.numel())
        # For these, torch has no fused kernel on the CPU, and its own composition is slower than ours.
        unfused = dropout or (bias is not None and (tracing or bias.requires_grad))
        if empty or (bias is not None and causal) or (unfused and query.is_cpu):
            return super().attention(
                query, keys, values, scale=scale, mask=mask, bias=bias, causal=causal, dropout=dropout
            )
        if bias is not None:
            bias = bias.to(query.dtype)
            mask = bias if mask is None else torch.where(mask, bias, -math.inf)
        leading = query.shape[:-2]
        if len(leading) != 2:  # The fused kernels take exactly two leading axes.
            folded = (math.prod(leading[:-1]), leading[-1] if leading else 1)
            query, keys, values = (x.reshape(*folded, *x.shape[-2:]) for x in (query, keys, values))
            if mask is not None:
                mask = mask.expand(*leading, *mask.shape[-2:]).reshape(*folded, *mask.shape[-2:])
        if not causal and not dropout and few_queries.pays(query, keys):
            y = few_queries.attention(query, keys, values, mask, scale)
        else:
            y = F.scaled_dot_product_attention(query, keys, values, mask, dropout, causal, scale=scale)
        return y if len(leading) == 2 else y.reshape(*leading, *y.shape[-2:])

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
        operands = query, keys, values, query_lengths, key_lengths
        if by_distance and self._plainly_eager() and DistanceAttention.supports(query, keys, values, *by_distance):
            options = query_lengths, scale, causal, dropout
            return DistanceAttention.apply(query, keys, values, *by_distance, *options)
        if not by_distance and not dropout and self._plainly_eager():
            if ShortAttention.supports(query, values, query_lengths, key_lengths):
                return ShortAttention.apply(*operands, scale, causal)
            if PackedAttention.supports(query, keys, values):
                return PackedAttention.apply(*operands, scale, causal)
        return super().packed_attention(*operands, scale=scale, by_distance=by_distance, causal=causal, dropout=dropout)

    def attends_ragged(self, x: Array, width: Size, *, fused: bool) -> bool:
        return fused and varlen.has_kernel(x)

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
        if by_distance or dropout or not varlen.has_kernel(query):
            return None
        return varlen.attend(query, keys, values, offsets, widths, scale, causal)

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
        if groups > 1 and x.is_cpu and (low := _low_precision(x)):
            # In bfloat16, oneDNN's depthwise kernel never returns for some shapes, such as 16 channels and 31 taps.
            with torch.autocast("cpu", enabled=False):
                wide = x.float(), weight.float(), None if bias is None else bias.float()
                return self.conv(*wide, strides=strides, dilations=dilations, padding=padding, groups=groups).to(low)
        on_plain_cpu = x.is_cpu and x.dtype == torch.float32 and self._plainly_eager()
        if on_plain_cpu and x.shape[-1] == 1 and weight[0].numel() <= _MAX_TAPS_AS_PRODUCT:
            # For one input channel, torch's kernel is slow and does not give its result channels-last.
            return super().conv(x, weight, bias, strides=strides, dilations=dilations, padding=padding, groups=groups)
        margins = []
        for axis, (before, after) in enumerate(padding, 1):
            even = isinstance(before, int) and isinstance(after, int) and before == after and x.shape[axis] > 0
            x = x if even else self.pad(x, axis, before, after)
            margins.append(before if even else 0)
        if len(margins) > 1:
            convolve = F.conv2d if len(margins) == 2 else F.conv3d
            return convolve(x.movedim(-1, 1), weight, bias, strides, margins, dilations, groups).movedim(1, -1)
        depthwise = groups == x.shape[-1] == weight.shape[0] and strides[0] == dilations[0] == 1
        if on_plain_cpu and depthwise and margins[0] < weight.shape[-1] and x.numel() and weight.requires_grad:
            y = Depthwise.apply(x, weight, margins[0])
            return y if bias is None else y + bias
        # Only the kernels for two and three axes work channels-last, which saves transposing both ways.
        image, weight = x.unsqueeze(1).movedim(-1, 1), weight.unsqueeze(2)
        y = F.conv2d(image, weight, bias, (1, *strides), (0, *margins), (1, *dilations), groups)
        return y.movedim(1, -1).squeeze(1)

    def transposed_conv(self, x: Array, weight: Array, *, strides: Sequence[int]) -> Array:
        spread = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[len(strides) - 1]
        return spread(x.movedim(-1, 1), weight, None, tuple(strides)).movedim(1, -1)

    def rfft(self, x: Array, length: int) -> Array:
        if not self.is_tracing() and not math.prod(x.shape[:-1]):  # The FFT libraries refuse that.
            return x.sum(-1, keepdim=True).expand(*x.shape[:-1], length // 2 + 1) * 1j
        return torch.fft.rfft(x, length)

    def max_pool(self, x: Array, *, sizes: Sequence[int], strides: Sequence[int], dilations: Sequence[int]) -> Array:
        if not x.is_floating_point():
            return super().max_pool(x, sizes=sizes, strides=strides, dilations=dilations)
        if len(sizes) == 1 and self.is_tracing():  # max_pool1d would fix the length.
            options = {"sizes": [1, *sizes], "strides": [1, *strides], "dilations": [1, *dilations]}
            return self.max_pool(x.unsqueeze(1), **options).squeeze(1)
        pool = (F.max_pool1d, F.max_pool2d, F.max_pool3d)[len(sizes) - 1]
        return pool(x.movedim(-1, 1), tuple(sizes), tuple(strides), 0, tuple(dilations)).movedim(1, -1)

    def lstm(
        self, x: Array, lengths: Array, h: Array, c: Array, ff_weight: Array, rec_weight: Array, bias: Array | None
    ) -> tuple[Array, Array, Array]:
        kernel = lstm.lstm if self.is_tracing() or x.numel() else super().lstm
        if x.is_cpu and self._plainly_eager() and x.numel():
            kernel = lstm.grouped_lstm
        return kernel(x, lengths, h, c, ff_weight, rec_weight, bias)

    @contextmanager
    def mixed_precision(self, dtype: str | None) -> Iterator[None]:
        with ExitStack() as stack:
            for device in ("cpu", "cuda") if torch.cuda.is_available() else ("cpu",):
                stack.enter_context(
                    torch.autocast(device, getattr(torch, dtype or "bfloat16"), enabled=dtype is not None)
                )
            yield

    def recomputing(self) -> AbstractContextManager[object]:
        if self.is_tracing() or not torch.is_grad_enabled():
            return super().recomputing()
        return recomputation.recomputing(self)

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        return F.cross_entropy(logits, labels.long(), reduction="none", ignore_index=_NO_LABEL)

    def ctc_loss(
        self, scores: Array, labels: Array, lengths: Array, label_lengths: Array, *, blank: int, normalize: bool
    ) -> Array:
        if not self.is_tracing() and not len(scores):  # The kernel refuses that.
            return _widened(scores).sum((1, 2))
        return ctc.ctc_loss(_widened(scores), labels, lengths, label_lengths, blank, normalize)

    def _plainly_eager(self) -> bool:
        """Whether our autograd functions can run: they know nothing of autocast, or of whatever watches."""
        return not (is_watched() or torch.is_autocast_enabled("cpu"))
