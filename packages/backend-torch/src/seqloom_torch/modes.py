"""What is looking on while torch computes. A shortcut that hides an op from it must not be taken."""

import torch
from torch.autograd import forward_ad

_is_compiling, _is_jit_tracing = torch.compiler.is_compiling, torch._C._is_tracing


def is_exporting_onnx() -> bool:
    return _is_compiling() and torch.onnx.is_in_onnx_export()  # The first saves importing torch.onnx.


def is_watched() -> bool:
    """Whether a tracer, ``torch.func`` or forward-mode differentiation has to see every op."""
    if _is_compiling() or _is_jit_tracing():
        return True
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0
