"""Dims and tensors."""

from returnn.tensor import marked_dim, tensor_dict, utils
from seqloom import Dim, Tensor, TensorDict, batch_dim, single_step_dim
from seqloom.tensor.axis_methods import VerifyOutShapeException

__all__ = [
    "Dim",
    "Tensor",
    "TensorDict",
    "VerifyOutShapeException",
    "batch_dim",
    "marked_dim",
    "single_step_dim",
    "tensor_dict",
    "utils",
]
