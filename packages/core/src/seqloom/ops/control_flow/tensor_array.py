"""Collecting the results of a loop."""

from __future__ import annotations

import copy
from collections.abc import Iterator

from seqloom.errors import ArgumentError, DimError
from seqloom.ops.creation import zeros
from seqloom.ops.diagnosis import explained, wrong_type
from seqloom.ops.indexing import gather
from seqloom.ops.joining import cum_concat_step
from seqloom.ops.reshaping import replace_dim, stack, unstack
from seqloom.ops.support import dim_of_width
from seqloom.tensor import Dim, Tensor, align, cast, wrap


class TensorArray:
    """A list of tensors like ``tensor_template``. It never changes: ``push_back`` returns a new one.

    It grows as needed, so ``capacity`` is no limit. The entries are kept apart, and may differ in their dims. Only
    where a tracer hides their number are they one tensor.
    """

    def __init__(self, tensor_template: Tensor, *, capacity: int | None = None) -> None:
        self.tensor_template, self.capacity = tensor_template, capacity
        self._entries: tuple[Tensor, ...] | Tensor = ()

    @classmethod
    @explained
    def unstack(cls, tensor: Tensor, *, axis: Dim) -> TensorArray:
        """The entries of ``tensor`` over the padded width of ``axis``."""
        array = cls(tensor.copy_template_excluding_axis(tensor.get_axis_from_description(axis)))
        if not tensor.backend.is_tracing():
            return array._holding(unstack(tensor, axis=axis))
        layout, (raw,) = align(tensor, along=[axis])
        count = dim_of_width(axis.width, tensor.backend, "entries")
        entries = wrap(raw, layout.replace(axis, count))
        return array._holding(entries.copy_transpose([count, *array.tensor_template.dims]))

    def _holding(self, entries: tuple[Tensor, ...] | Tensor) -> TensorArray:
        """An array like this one with other entries, which may be one tensor whose first dim counts them."""
        array = copy.copy(self)
        array._entries = entries
        return array

    def push_back(self, tensor: Tensor) -> TensorArray:
        """This array with one more entry."""
        if not isinstance(tensor, Tensor):
            raise wrong_type("tensor", tensor, Tensor)
        entries = self._entries
        if isinstance(entries, Tensor):
            longer, _ = cum_concat_step(cast(tensor, entries.dtype), prev_accum=entries, axis=entries.dims[0])
            return self._holding(longer)
        return self._holding((*entries, tensor))

    def __getitem__(self, index: int | Tensor) -> Tensor:
        if isinstance(self._entries, tuple):
            known = index.backend.host_values(index.storage) if isinstance(index, Tensor) else index
            if known is not None:
                if not -len(self._entries) <= int(known) < len(self._entries):
                    raise ArgumentError(f"a TensorArray of {len(self._entries)} entries has none at {int(known)}.")
                return self._entries[int(known)]
        entries = self._stacked()
        if isinstance(index, Tensor):
            index = index % entries.dims[0].get_size_tensor(device=index.device)
        return gather(entries, indices=index, axis=entries.dims[0])

    def __iter__(self) -> Iterator[Tensor]:
        if isinstance(self._entries, Tensor):
            raise ArgumentError("a traced TensorArray has no known length. Loop over it with sl.while_loop or sl.scan.")
        return iter(self._entries)

    def _stacked(self) -> Tensor:
        """All entries as one tensor, whose first dim is a new one that counts them."""
        entries = self._entries
        return entries if isinstance(entries, Tensor) else self.stack(axis=Dim(len(entries), name="entries"))

    def stack(self, *, axis: Dim) -> Tensor:
        """All entries as one tensor, with ``axis`` first."""
        entries, like = self._entries, self.tensor_template
        if isinstance(entries, Tensor):
            return replace_dim(entries, in_dim=entries.dims[0], out_dim=axis)[0]
        if entries:
            result, _ = stack(entries, out_dim=axis)
            result.feature_dim = entries[0].feature_dim
            return result
        if axis.width:
            raise DimError(f"an empty TensorArray cannot fill {axis}.")
        return zeros([axis, *like.dims], dtype=like.dtype, sparse_dim=like.sparse_dim, feature_dim=like.feature_dim)
