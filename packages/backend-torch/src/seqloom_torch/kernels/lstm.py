"""The contract's LSTM on torch's fused one."""

import torch
import torch.nn.functional as F

from seqloom.backend import Array
from seqloom_torch.modes import is_exporting_onnx

# The sigmoid of this is exactly 1, and that of its negative exactly 0, in every float dtype.
_SATURATED = 1e4
# A call rearranges the weights, which takes as long as so many frames do, and has the overhead of so many products.
_FRAMES_PER_CALL, _PRODUCTS_PER_CALL = 120, 10_000_000
# With fewer sequences, a step would mostly wait for the weights to come from memory.
_MIN_GROUP, _MIN_GROUP_PER_THREAD = 8, 4


def lstm(
    x: Array, lengths: Array, h: Array, c: Array, ff_weight: Array, rec_weight: Array, bias: Array | None
) -> tuple[Array, Array, Array]:
    """See ``Backend.lstm``. No axis is empty.

    torch knows lengths only in packed sequences, which have no fused kernel on the CPU. So an extra input feature marks
    the padding. It opens the forget gate and shuts the other two: y is 0 there, and the last c is carried to the end.
    """
    if is_exporting_onnx():
        return _onnx_lstm(x, lengths, h, c, ff_weight, rec_weight, bias)
    size = rec_weight.shape[1]
    padding = torch.arange(x.shape[0], device=x.device)[:, None] >= lengths
    holding = ff_weight.new_zeros(4 * size, 1)
    holding[:size], holding[size : 2 * size], holding[3 * size :] = -_SATURATED, _SATURATED, -_SATURATED
    no_bias = ff_weight.new_zeros(4 * size)
    weights = [torch.cat([ff_weight, holding], 1), rec_weight, no_bias if bias is None else bias, no_bias]
    if x.is_cuda:  # cuDNN wants them in one buffer.
        parts = torch.split(torch.cat([w.flatten() for w in weights]), [w.numel() for w in weights])
        weights = [part.view_as(weight) for part, weight in zip(parts, weights, strict=True)]
    if x.is_cpu and x.dtype is torch.float32 and torch.is_autocast_enabled("cpu"):
        # torch picks its kernel by the dtype before autocast, and so may pick one that this CPU cannot run.
        x = x.to(torch.get_autocast_dtype("cpu"))
    x, state = torch.cat([x, padding[..., None].to(x.dtype)], 2), [h[None].contiguous(), c[None].contiguous()]
    y, _, last_c = torch.lstm(x, state, weights, True, 1, 0.0, torch.is_grad_enabled(), False, False)
    last_h = y[(lengths - 1).clamp_min(0), torch.arange(x.shape[1], device=x.device)]
    return y, torch.where(lengths[:, None] > 0, last_h, h.to(y.dtype)), last_c[0]


def grouped_lstm(
    x: Array, lengths: Array, h: Array, c: Array, ff_weight: Array, rec_weight: Array, bias: Array | None
) -> tuple[Array, Array, Array]:
    """``lstm`` on the CPU, for groups of similar lengths where that skips enough padding to pay."""
    ranked, order = lengths.sort(descending=True, stable=True)
    products = ff_weight.numel() + rec_weight.numel()
    widths = ranked.clamp_min(1).tolist()
    sizes = _group_sizes(widths, _FRAMES_PER_CALL + _PRODUCTS_PER_CALL / products)
    if len(sizes) == 1:
        return lstm(x, lengths, h, c, ff_weight, rec_weight, bias)
    results, start = [], 0
    for members in order.split_with_sizes(sizes):
        frames = x[: widths[start]].index_select(1, members)
        y, *state = lstm(frames, lengths[members], h[members], c[members], ff_weight, rec_weight, bias)
        results.append((F.pad(y, (0, 0, 0, 0, 0, len(x) - len(y))), *state))
        start += len(members)
    y, h, c = (torch.cat(parts, -2).index_select(-2, order.argsort()) for parts in zip(*results, strict=True))
    return y, h, c


def _group_sizes(widths: list[int], cost_of_a_call: float) -> list[int]:
    """Halve the falling ``widths`` as long as that saves more frames than a call costs."""
    half = len(widths) // 2
    if half < max(_MIN_GROUP, _MIN_GROUP_PER_THREAD * torch.get_num_threads()):
        return [len(widths)]
    if (widths[0] - widths[half]) * (len(widths) - half) <= cost_of_a_call:
        return [len(widths)]
    return _group_sizes(widths[:half], cost_of_a_call) + _group_sizes(widths[half:], cost_of_a_call)


def _onnx_lstm(
    x: Array, lengths: Array, h: Array, c: Array, ff_weight: Array, rec_weight: Array, bias: Array | None
) -> tuple[Array, Array, Array]:
    """ONNX's own operator, which knows lengths. Exporting ``torch.lstm`` would fix the number of frames."""

    def reordered(weight: Array) -> Array:
        write, keep, candidate, read = weight.chunk(4)
        return torch.cat([write, read, keep, candidate])[None]

    size, state = rec_weight.shape[1], (1, *h.shape)
    biases = None if bias is None else torch.cat([reordered(bias), bias.new_zeros(1, 4 * size)], 1)
    y, last_h, last_c = torch.onnx.ops.symbolic_multi_out(
        "LSTM",
        [x, reordered(ff_weight), reordered(rec_weight), biases, lengths, h[None], c[None]],
        {"hidden_size": size},
        dtypes=[x.dtype] * 3,
        shapes=[(x.shape[0], *state), state, state],
    )
    has_frames = lengths[:, None] > 0
    return y[:, 0], torch.where(has_frames, last_h[0], h), torch.where(has_frames, last_c[0], c)
