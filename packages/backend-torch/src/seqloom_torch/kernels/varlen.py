"""Attention over packed sequences on a GPU, by torch's variable-length kernel."""

import torch

from seqloom.backend import Size

_MAX_HEAD_SIZE = 256


def has_kernel(x: torch.Tensor) -> bool:
    """It is flash attention, which takes half precision and starts with the A100."""
    half = x.dtype in (torch.float16, torch.bfloat16)
    return x.is_cuda and half and torch.cuda.get_device_capability(x.device)[0] >= 8


def attend(
    query: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    offsets: tuple[torch.Tensor, torch.Tensor],
    widths: tuple[Size, Size],
    scale: float,
    causal: bool,
) -> torch.Tensor | None:
    """See ``Backend.ragged_attention``."""
    from torch.nn.attention.varlen import varlen_attn

    size = query.shape[-1]
    if size != values.shape[-1] or size % 8 or size > _MAX_HEAD_SIZE or not (query.numel() and keys.numel()):
        return None
    query, keys, values = (x if x.stride(-1) == 1 else x.contiguous() for x in (query, keys, values))
    result = varlen_attn(query, keys, values, *offsets, *widths, scale=scale, window_size=(-1, 0 if causal else -1))
    assert isinstance(result, torch.Tensor)
    return result
