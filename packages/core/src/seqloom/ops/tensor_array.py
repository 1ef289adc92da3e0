"""Collecting the results of a loop."""

from __future__ import annotations

from seqloom.errors import DimError
from seqloom.ops.creation import zeros
from seqloom.ops.reshaping import stack, unstack
from seqloom.tensor import Dim, Tensor


class TensorArray:
    """A list of tensors like ``tensor_template``. It never changes: ``push_back`` returns a new one."""

    def __init__(self, tensor_template: Tensor) -> None:
        self.tensor_template = tensor_template
        self._entries: tuple[Tensor, ...] = ()

    @classmethod
    def unstack(cls, tensor: Tensor, *, axis: Dim) -> TensorArray:
        """The entries of ``tensor`` along ``axis``."""
        template = tensor.copy_template_excluding_axis(tensor.get_axis_from_description(axis))
        return cls(template)._holding(unstack(tensor, axis=axis))

    def _holding(self, entries: tuple[Tensor, ...]) -> TensorArray:
        array = TensorArray(self.tensor_template)
        array._entries = entries
        return array

    def push_back(self, tensor: Tensor) -> TensorArray:
        """This array with one more entry."""
        return self._holding((*self._entries, tensor))

    def __getitem__(self, index: int | Tensor) -> Tensor:
        return self._entries[int(index.backend.to_numpy(index.storage)) if isinstance(index, Tensor) else index]

    def stack(self, *, axis: Dim) -> Tensor:
        """All entries as one tensor, with ``axis`` first."""
        template = self.tensor_template
        if not self._entries:
            if axis.width:
                raise DimError(f"an empty TensorArray cannot fill {axis}.")
            return zeros([axis, *template.dims], dtype=template.dtype, sparse_dim=template.sparse_dim)
        result, _ = stack(self._entries, out_dim=axis)
        result.feature_dim = self._entries[0].feature_dim
        return result
