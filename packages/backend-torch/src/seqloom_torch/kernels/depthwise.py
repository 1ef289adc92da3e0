"""A depthwise convolution along one axis, whose weight gradient avoids torch's slow CPU kernel."""

from typing import Any

import torch
import torch.nn.functional as F


def _convolve(x: torch.Tensor, weight: torch.Tensor, margin: int) -> torch.Tensor:
    """``[n, height, width, channels]`` with ``[channels, 1, rows, columns]``, and zeros at both ends of the width."""
    return F.conv2d(x.movedim(-1, 1), weight, padding=(0, margin), groups=x.shape[-1]).movedim(1, -1)


class Depthwise(torch.autograd.Function):
    """``apply(x [n, time, channels], weight [channels, 1, size], margin)``, where ``margin`` is below the size."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, weight: torch.Tensor, margin: int) -> torch.Tensor:
        ctx.save_for_backward(x, weight)
        ctx.margin = margin
        return _convolve(x[:, None], weight[:, :, None], margin)[:, 0].detach()

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        (x, weight), grad = ctx.saved_tensors, grad.contiguous()
        of_input = _convolve(grad[:, None], weight.flip(-1)[:, :, None], weight.shape[-1] - 1 - ctx.margin)
        # The weight's gradient is a convolution too: of the whole batch as one image, with the gradient as its filter.
        of_weight = _convolve(x[None], grad.movedim(-1, 0)[:, None], ctx.margin)
        return of_input[:, 0], of_weight[0].movedim(-1, 0), None
