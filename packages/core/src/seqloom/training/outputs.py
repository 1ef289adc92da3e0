"""What a forward step gives back, and how it is cut into sequences."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import seqloom as sl
from seqloom.errors import RunContextError
from seqloom.tensor.axes import show_dims


@dataclass(frozen=True)
class Outputs:
    """The outputs of a step, and the sizes of their dynamic dims.

    ``arrays`` holds them in a flat list, so a trainer that traces can return that list from the traced function and put
    each call's values back with :meth:`with_arrays`. The engine expects NumPy arrays.
    """

    templates: Mapping[str, sl.Tensor]
    """The outputs by name, without values."""
    size_dims: Mapping[sl.Dim, Sequence[sl.Dim]]
    """For each dynamic dim, the dims that its sizes run over."""
    arrays: Sequence[Any]
    """One for each template, then one for each dynamic dim."""

    @classmethod
    def capture(cls, ctx: sl.RunCtx) -> "Outputs":
        """The outputs that a step has marked."""
        tensors = ctx.outputs.data
        ctx.check_outputs_complete()
        sizes: dict[sl.Dim, sl.Tensor] = {}
        for name, tensor in tensors.items():
            if sl.batch_dim not in tensor.dims:
                raise RunContextError(
                    f"The output {name!r} has dims {show_dims(tensor.dims)}, without batch_dim, so it cannot be "
                    "cut into sequences. Add that dim with sl.expand_dim."
                )
            for dim in tensor.dims:
                if dim.is_dynamic() and dim != sl.batch_dim:
                    if dim.dyn_size_ext is None or dim.dyn_size_ext.raw_tensor is None:
                        raise RunContextError(
                            f"The output {name!r} has the dynamic dim {dim}, but forward_step gave it no lengths. "
                            "Assign them to its dyn_size_ext.raw_tensor."
                        )
                    sizes[dim] = dim.dyn_size_ext
        return cls(
            {name: tensor.copy_template() for name, tensor in tensors.items()},
            {dim: size.dims for dim, size in sizes.items()},
            [tensor.raw_tensor for tensor in (*tensors.values(), *sizes.values())],
        )

    def with_arrays(self, arrays: Sequence[Any]) -> "Outputs":
        """The same outputs with other values."""
        return replace(self, arrays=arrays)

    def sequences(self, batch_size: int) -> Iterator[sl.TensorDict]:
        """Each sequence's outputs, without batch axis and padding. They have dims of their own, and can be kept."""
        sizes = dict(zip(self.size_dims, self.arrays[len(self.templates) :], strict=True))
        for row in range(batch_size):
            sequence = _Sequence(row, self.size_dims, sizes)
            pairs = zip(self.templates.items(), self.arrays, strict=False)
            yield sl.TensorDict({name: sequence.tensor(template, array) for (name, template), array in pairs})


class _Sequence:
    """Takes one row out of arrays with a batch axis."""

    def __init__(self, row: int, size_dims: Mapping[sl.Dim, Sequence[sl.Dim]], sizes: Mapping[sl.Dim, Any]):
        self._row, self._size_dims, self._sizes = row, size_dims, sizes
        self._own_dims: dict[sl.Dim, tuple[sl.Dim, int]] = {}

    def tensor(self, template: sl.Tensor, array: Any) -> sl.Tensor:
        dims, values = self._cut(template.dims, array)
        return sl.Tensor(
            template.name,
            dims,
            "string" if values.dtype.kind in "OSU" else values.dtype.name,
            sparse_dim=template.sparse_dim,
            feature_dim=template.feature_dim if template.feature_dim in dims else None,
            raw_tensor=values,
        )

    def _cut(self, dims: Sequence[sl.Dim], array: Any) -> tuple[list[sl.Dim], Any]:
        kept = []
        index: list[int | slice] = []
        for dim in dims:
            if dim == sl.batch_dim:
                index.append(self._row)
            else:
                own, width = self._own_dim(dim) if dim in self._sizes else (dim, None)
                kept.append(own)
                index.append(slice(width))
        return kept, np.array(np.asarray(array)[tuple(index)])

    def _own_dim(self, dim: sl.Dim) -> tuple[sl.Dim, int]:
        if dim not in self._own_dims:
            dims, sizes = self._cut(self._size_dims[dim], self._sizes[dim])
            size = sl.Tensor(f"{dim.name}_size", dims, sizes.dtype.name, raw_tensor=sizes)
            self._own_dims[dim] = sl.Dim(size, name=dim.name), int(sizes.max(initial=0))
        return self._own_dims[dim]
