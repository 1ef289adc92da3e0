"""What RETURNN's users take from its torch backend."""

from typing import Any

import torch

import seqloom as sl
from returnn.torch.frontend import bridge

__all__ = ["TorchBackend", "bridge"]

_backend = sl.get_backend("torch")


class TorchBackend:
    """Helpers for raw arrays. The ops themselves are the functions of ``returnn.frontend``."""

    name = "torch"
    RawTensorType = torch.Tensor
    get_dtype_name_raw = staticmethod(_backend.dtype)
    get_shape_tuple_raw = staticmethod(_backend.shape)
    raw_to_numpy = staticmethod(_backend.to_numpy)
    set_random_seed = staticmethod(_backend.set_random_seed)

    @staticmethod
    def executing_eagerly() -> bool:
        """False while a step is traced."""
        return not _backend.is_tracing()

    @staticmethod
    def as_dtype_raw(dtype_name: str) -> torch.dtype:
        """The torch dtype of a name such as ``"float32"``."""
        dtype: torch.dtype = getattr(torch, dtype_name)
        return dtype

    @staticmethod
    def convert_to_tensor(value: Any, **options: Any) -> sl.Tensor:
        """``rf.convert_to_tensor`` on torch, whichever backend is selected."""
        return sl.convert_to_tensor(value, **options, _backend=_backend)
