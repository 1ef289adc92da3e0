"""Converting tensors between NumPy and torch in place, the sizes of their dims too."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from seqloom import Tensor, TensorDict

__all__ = [
    "tensor_dict_numpy_to_torch_",
    "tensor_dict_torch_to_numpy_",
    "tensor_numpy_to_torch_",
    "tensor_torch_to_numpy_",
]


def tensor_numpy_to_torch_(x: Tensor) -> None:
    """Give ``x`` and its dims torch arrays. Strings stay in NumPy."""
    _convert(x, lambda raw: torch.tensor(raw) if _is_numeric_numpy(raw) else raw)


def tensor_torch_to_numpy_(x: Tensor) -> None:
    """Give ``x`` and its dims NumPy arrays."""
    _convert(x, lambda raw: raw.numpy(force=True) if torch.is_tensor(raw) else raw)


def tensor_dict_numpy_to_torch_(x: TensorDict) -> None:
    """``tensor_numpy_to_torch_`` for each entry."""
    for tensor in x.data.values():
        tensor_numpy_to_torch_(tensor)


def tensor_dict_torch_to_numpy_(x: TensorDict) -> None:
    """``tensor_torch_to_numpy_`` for each entry."""
    for tensor in x.data.values():
        tensor_torch_to_numpy_(tensor)


def _is_numeric_numpy(raw: Any) -> bool:
    return isinstance(raw, np.ndarray | np.generic) and raw.dtype.kind not in "OSU"


def _convert(tensor: Tensor, convert: Callable[[Any], Any]) -> None:
    raw = tensor.raw_tensor
    for dim in tensor.dims:
        dim.transform_tensors(lambda sizes: setattr(sizes, "raw_tensor", convert(sizes.raw_tensor)))
    tensor.raw_tensor = convert(raw)
