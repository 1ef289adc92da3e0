"""What an op on raw arrays is written with. Most code needs none of this, because it can be composed of seqloom's ops.

An op deals with the padding (``fill_padding``), gets its arrays (``align``), calls their ``backend``, and names the
result (``wrap``). It is then right for any axis order and for packed input.
"""

# A name that is imported as itself is for core's own ops.
from seqloom.tensor.alignment import align, arrange
from seqloom.tensor.conversion import convert_to_tensor as convert_to_tensor
from seqloom.tensor.dim import Dim as Dim
from seqloom.tensor.dim import DimKind, as_dims
from seqloom.tensor.dim import batch_dim as batch_dim
from seqloom.tensor.dim import single_step_dim as single_step_dim
from seqloom.tensor.elementwise import Operand as Operand
from seqloom.tensor.elementwise import binary as binary
from seqloom.tensor.elementwise import cast as cast
from seqloom.tensor.elementwise import unary as unary
from seqloom.tensor.elementwise import where as where
from seqloom.tensor.layout import Layout
from seqloom.tensor.masking import count_elements as count_elements
from seqloom.tensor.masking import fill_padding
from seqloom.tensor.packing import Packing as Packing
from seqloom.tensor.storage import auto_packed as auto_packed
from seqloom.tensor.storage import packed as packed
from seqloom.tensor.storage import unpacked as unpacked
from seqloom.tensor.tensor import Tensor as Tensor
from seqloom.tensor.tensor import wrap
from seqloom.tensor.tensor_dict import TensorDict as TensorDict

__all__ = ["DimKind", "Layout", "align", "arrange", "as_dims", "fill_padding", "wrap"]
