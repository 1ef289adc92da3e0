"""Dims, tensors and their storage, with the helpers that ops are written in."""

from seqloom.tensor.alignment import align, arrange
from seqloom.tensor.conversion import convert_to_tensor
from seqloom.tensor.dim import Dim, DimKind, as_dims, batch_dim, single_step_dim
from seqloom.tensor.elementwise import Operand, binary, cast, unary, where
from seqloom.tensor.layout import Layout
from seqloom.tensor.masking import count_elements, fill_padding
from seqloom.tensor.packing import Packing
from seqloom.tensor.storage import auto_packed, packed, unpacked
from seqloom.tensor.tensor import Tensor, wrap
from seqloom.tensor.tensor_dict import TensorDict

__all__ = [
    "Dim",
    "DimKind",
    "Layout",
    "Operand",
    "Packing",
    "Tensor",
    "TensorDict",
    "align",
    "arrange",
    "as_dims",
    "auto_packed",
    "batch_dim",
    "binary",
    "cast",
    "convert_to_tensor",
    "count_elements",
    "fill_padding",
    "packed",
    "single_step_dim",
    "unary",
    "unpacked",
    "where",
    "wrap",
]
