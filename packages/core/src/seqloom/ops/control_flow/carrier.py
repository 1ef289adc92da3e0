"""Taking a nested state through a traced loop or branch, which carries nothing but a fixed list of arrays."""

from collections.abc import Callable
from typing import Any, TypeVar

from seqloom.backend import Array, Backend
from seqloom.errors import ArgumentError, DimError, DTypeError
from seqloom.ops.control_flow.tensor_array import TensorArray
from seqloom.ops.support import broadcast, sizes_like
from seqloom.tensor import Dim, Layout, Tensor, arrange, convert_to_tensor, wrap
from seqloom.tensor.axes import calling_op
from seqloom.util import map_structure

T = TypeVar("T")


class _MoreDimsVary(Exception):
    """The list of arrays has grown, so tracing has to start again."""


class Carrier:
    """Turns states into arrays and back. All states are like the first that it sees, apart from their dims.

    A dim that has other sizes in a later state varies, and its sizes travel among the arrays. Which dims do is found
    out while tracing.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._first: tuple[Any, list[Any]] | None = None
        """The first state, and its leaves."""
        self._varying: dict[Dim, tuple[Dim, ...]] = {}
        """The first state's dims that vary, with the dims that their sizes run over."""

    def trace(self, build: Callable[[], list[Array]]) -> Any:
        """The state whose arrays ``build`` returns. It is called again until all varying dims are known."""
        while True:
            try:
                return self.restore(build())
            except _MoreDimsVary:
                continue

    def flatten(self, state: Any) -> list[Array]:
        """The arrays of the tensors, then the sizes of the varying dims."""
        leaves: list[Any] = []
        map_structure(lambda _, leaf: leaves.append(self._plain(leaf)), self._first[0] if self._first else state, state)
        self._first = self._first or (state, leaves)
        pairs = list(zip(self._first[1], leaves, strict=True))
        current = {first: leaf for first, leaf in pairs if isinstance(first, Dim)}
        arrays = []
        for first, leaf in pairs:
            if isinstance(first, Tensor):
                arrays.append(arrange(leaf, _corresponding_dims(first, leaf, current)))
            elif not isinstance(first, Dim) and first != leaf:
                raise ArgumentError(f"under a tracer, {calling_op()} cannot change {first!r} into {leaf!r}.")
        self._note_varying(current)
        host = wrap(self._backend.full((), 0, "int32", "cpu"), Layout.padded(()))
        for dim, over in self._varying.items():
            sizes, axes = sizes_like(current[dim], host), tuple(current.get(other, other) for other in over)
            arrays.append(broadcast(self._backend, arrange(sizes, axes), axes, sizes.dims))
        return arrays

    def restore(self, arrays: list[Array]) -> Any:
        """The inverse of ``flatten``. Varying dims become new ones."""
        assert self._first is not None
        count, renamed = len(arrays) - len(self._varying), dict[Dim, Dim]()

        def tensor_of(raw: Array, first: Layout) -> Tensor:
            dims, shape = [renamed.get(dim, dim) for dim in first.dims], self._backend.shape(raw)
            for dim, old, width in zip(dims, first.dims, shape, strict=True):
                if dim is not old:
                    dim.record_width(width)
            # A loop forgets the sizes of its arrays, and kernels such as convolutions need the static ones.
            raw = self._backend.reshape(raw, [dim.capacity or width for dim, width in zip(dims, shape, strict=True)])
            feature_dim, sparse_dim = (dim and renamed.get(dim, dim) for dim in (first.feature_dim, first.sparse_dim))
            return wrap(raw, Layout.padded(tuple(dims), feature_dim, sparse_dim))

        for (dim, over), raw in zip(self._varying.items(), arrays[count:], strict=True):
            renamed[dim] = Dim(tensor_of(raw, Layout.padded(over)), name=dim.name, capacity=_spare_capacity(dim))
        raws, firsts = iter(arrays), iter(self._first[1])

        def leaf_of(original: Any) -> Any:
            first = next(firsts)
            if not isinstance(first, Tensor):
                return renamed.get(first, first) if isinstance(first, Dim) else first
            tensor = tensor_of(next(raws), first.layout)
            return original._holding(tensor) if isinstance(original, TensorArray) else tensor

        return map_structure(leaf_of, self._first[0])

    def _plain(self, leaf: Any) -> Any:
        if isinstance(leaf, int | float):
            return convert_to_tensor(leaf, keep_scalar_on_cpu=True, _backend=self._backend)
        return leaf._stacked() if isinstance(leaf, TensorArray) else leaf

    def _note_varying(self, current: dict[Dim, Dim]) -> None:
        first_of, varying = {dim: first for first, dim in current.items()}, dict(self._varying)
        for first, dim in current.items():
            if dim == first or (dim.is_static() and dim.dimension == first.dimension):
                continue
            if _spare_capacity(dim) != _spare_capacity(first):
                raise DimError(f"under a tracer, {calling_op()} cannot change {first} into {dim}: capacities differ.")
            over = (*varying.get(first, first.size_dims), *(first_of.get(other, other) for other in dim.size_dims))
            varying[first] = tuple(dict.fromkeys(over))
        if varying != self._varying:
            # A dim that sizes run over has to be restored before them.
            self._varying = dict(sorted(varying.items(), key=lambda item: len(item[1])))
            raise _MoreDimsVary


def _corresponding_dims(first: Tensor, tensor: Any, current: dict[Dim, Dim]) -> tuple[Dim, ...]:
    """The dims of ``tensor`` in the order of ``first``. New ones replace the missing ones in turn, and are noted."""
    if not isinstance(tensor, Tensor) or len(tensor.dims) != len(first.dims) or tensor.dtype != first.dtype:
        raise DTypeError(
            f"under a tracer, {calling_op()} cannot change {first} into {tensor!r}. Give them the same dtype and "
            "number of dims, with sl.cast and sl.expand_dim."
        )
    expected = [dim if dim in tensor.dims else current.get(dim, dim) for dim in first.dims]
    spare = (dim for dim in tensor.dims if dim not in expected)
    dims = tuple(dim if dim in tensor.dims else next(spare) for dim in expected)
    for old, new in zip(first.dims, dims, strict=True):
        if current.get(old, old) == old:
            current[old] = new
    return dims


def _spare_capacity(dim: Dim) -> int | None:
    return dim.capacity if dim.is_dynamic() else None
