"""The contract's LSTM on torch's fused one."""

import torch

from seqloom.backend import Array

# The sigmoid of this is exactly 1, and that of its negative exactly 0, in every float dtype.
_SATURATED = 1e4


def lstm(
    x: Array, lengths: Array, h: Array, c: Array, ff_weight: Array, rec_weight: Array, bias: Array | None
) -> tuple[Array, Array, Array]:
    """See ``Backend.lstm``. No axis is empty.

    torch knows lengths only in packed sequences, which have no fused kernel on the CPU. So an extra input feature marks
    the padding. It opens the forget gate and shuts the other two: y is 0 there, and the last c is carried to the end.
    """
    size = rec_weight.shape[1]
    padding = torch.arange(x.shape[0], device=x.device)[:, None] >= lengths
    holding = ff_weight.new_zeros(4 * size, 1)
    holding[:size], holding[size : 2 * size], holding[3 * size :] = -_SATURATED, _SATURATED, -_SATURATED
    no_bias = ff_weight.new_zeros(4 * size)
    weights = [torch.cat([ff_weight, holding], 1), rec_weight, no_bias if bias is None else bias, no_bias]
    if x.is_cuda:  # cuDNN wants them in one buffer.
        parts = torch.split(torch.cat([w.flatten() for w in weights]), [w.numel() for w in weights])
        weights = [part.view_as(weight) for part, weight in zip(parts, weights, strict=True)]
    x, state = torch.cat([x, padding[..., None].to(x.dtype)], 2), [h[None].contiguous(), c[None].contiguous()]
    y, _, last_c = torch.lstm(x, state, weights, True, 1, 0.0, torch.is_grad_enabled(), False, False)
    last_h = y[(lengths.long() - 1).clamp_min(0), torch.arange(x.shape[1], device=x.device)]
    return y, torch.where(lengths[:, None] > 0, last_h, h.to(y.dtype)), last_c[0]
