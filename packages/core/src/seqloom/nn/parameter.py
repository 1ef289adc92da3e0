"""Parameters: the tensors that a module keeps from step to step."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from seqloom.backend import Array, backend_of
from seqloom.backend.dtypes import FLOAT, KINDS
from seqloom.errors import ArgumentError, DimError
from seqloom.init import ParamInit
from seqloom.nn.mistakes import warn_if_in_step
from seqloom.ops.checks import one_of
from seqloom.ops.creation import zeros
from seqloom.ops.indexing import gather
from seqloom.ops.reduce import reduce_any, reduce_argmax
from seqloom.ops.support import broadcast, positions_like
from seqloom.tensor import Dim, Tensor, arrange, as_dims, cast, convert_to_tensor, where
from seqloom.tensor.defaults import get_default_float_dtype

_copy_behavior = "init"
watchers: list[Callable[[Parameter], None]] = []
"""Each is called before a parameter is assigned to, unless that happens in a graph."""


class Parameter(Tensor):
    """A tensor with static dims that is saved in checkpoints and, if it is trainable, updated by the optimizer.

    It takes its dims, or a tensor to start from. Without that or ``initial`` it starts as zeros. An ``auxiliary`` one,
    such as a running mean, is saved but not trained. A checkpoint may lack one that is ``non_critical_for_restore``.
    ``weight_decay`` is only stored: the optimizer's options decide.

    ``copy.deepcopy`` gives a parameter that starts from ``initial`` again, which is how a model gets independent layers
    from one. So a layer sets ``initial`` in its constructor, since what it would ``assign`` is not in the copies.
    """

    _assigned_in_graph = False

    def __init__(
        self,
        dims_or_tensor: Sequence[Dim] | Tensor | None = None,
        dtype: str | None = None,
        *,
        dims: Sequence[Dim] | None = None,
        sparse_dim: Dim | None = None,
        trainable: bool | None = None,
        auxiliary: bool = False,
        non_critical_for_restore: bool = False,
        weight_decay: float | None = 0.0,
        initial: Any = None,
        raw_tensor: Array | None = None,
        device: str | None = None,
    ) -> None:
        if isinstance(dims_or_tensor, Tensor):
            source, dims_or_tensor = dims_or_tensor, dims_or_tensor.dims
            dtype, sparse_dim, device = dtype or source.dtype, sparse_dim or source.sparse_dim, device or source.device
            initial = source if initial is None and source.storage is not None else initial
        dims = dims_or_tensor if dims is None else dims
        if dims is None or hasattr(dims, "shape"):
            raise ArgumentError("a Parameter needs dims, which for a scalar are []. Pass an array as initial=.")
        if dynamic := [dim for dim in as_dims(dims) if dim.is_dynamic()]:
            raise DimError(f"a Parameter needs static dims, but {dynamic[0]} has no fixed size.")
        if raw_tensor is None:
            dtype = dtype or (get_default_float_dtype() if sparse_dim is None else "int32")
            raw_tensor = zeros(dims, dtype=dtype, device=device).storage
        super().__init__("parameter", dims, dtype, sparse_dim=sparse_dim, raw_tensor=raw_tensor)
        self.non_critical_for_restore, self.weight_decay = non_critical_for_restore, weight_decay
        self._auxiliary, self._trainable = auxiliary, trainable
        self.storage = backend_of(raw_tensor).parameter(raw_tensor, self.is_trained)
        self._initial = None
        if initial is not None:
            self.initial = initial
        if self.is_trained:
            warn_if_in_step()

    @property
    def is_trained(self) -> bool:
        """``trainable``, whose default None means all but auxiliary and integer parameters."""
        if self._trainable is None:
            return not self._auxiliary and KINDS[self.dtype] >= FLOAT
        return self._trainable

    @property
    def trainable(self) -> bool | None:
        """Whether it gets gradients. See ``is_trained`` for None."""
        return self._trainable

    @trainable.setter
    def trainable(self, trainable: bool | None) -> None:
        self._trainable = trainable
        self.storage = self.backend.set_trainable(self.storage, self.is_trained)

    @property
    def auxiliary(self) -> bool:
        """Whether the model updates it itself, and not the optimizer."""
        return self._auxiliary

    @auxiliary.setter
    def auxiliary(self, auxiliary: bool) -> None:
        self._auxiliary = auxiliary
        self.trainable = self._trainable

    @property
    def initial(self) -> Any:
        """A number, an array, a tensor or a ``ParamInit``. Assigning it fills the parameter at once."""
        return self._initial

    @initial.setter
    def initial(self, initial: Any) -> None:
        if isinstance(initial, str) or (callable(initial) and not isinstance(initial, ParamInit)):
            raise ArgumentError(
                "a Parameter's initial is a number, an array, a tensor or an initialiser such as sl.init.Glorot(), "
                f"with the parentheses, but got {initial!r}."
            )
        self._initial = initial
        if isinstance(initial, ParamInit):
            initial = initial(dims=self.dims, dtype=self.dtype, sparse_dim=self.sparse_dim, device=self.device)
        self.assign(0 if initial is None else initial)

    def assign(self, value: Any) -> None:
        """Replace the values by a number, an array in the order of ``dims``, or a tensor, which is broadcast."""
        backend = self.backend
        if not isinstance(value, Tensor):
            scalar = not hasattr(value, "__len__") or not len(getattr(value, "shape", value))
            value = convert_to_tensor(value, dims=() if scalar else self.dims, dtype=self.dtype, _backend=backend)
        if value.backend is not backend:
            values = value.backend.to_numpy(value.raw_tensor)
            value = convert_to_tensor(values, dims=value.dims, device=self.device, _backend=backend)
        raw = arrange(cast(value, self.dtype).to_device(self.device), self.dims)
        if backend.is_tracing():
            self._assigned_in_graph = True
        else:
            for watch in watchers:
                watch(self)
        self.storage = backend.assign(
            self.storage, backend.stop_gradient(broadcast(backend, raw, self.dims, value.dims))
        )

    def assign_add(self, value: Any) -> None:
        """Add to the values."""
        self.assign(self + value)

    def assign_key(self, axis: Dim | Sequence[Dim], key: Any, key_dim: Any, value: Any) -> None:
        """Replace the entries at ``key`` along ``axis`` by a number or a tensor, which is broadcast.

        ``key`` is an int, a slice, or a tensor of one index or of a vector of them. ``key_dim`` is the dim that
        ``value`` has for the entries of a slice, or None. For several axes, all three are lists.
        """
        if isinstance(axis, Dim):
            axis, key, key_dim = [axis], [key], [key_dim]
        value, chosen = (convert_to_tensor(x, _backend=self.backend).to_device(self.device) for x in (value, True))
        for dim, part, part_dim in zip(axis, key, key_dim or [None] * len(axis), strict=True):
            indices, listed = self._indices_of(dim, part, part_dim)
            hits = positions_like(dim, self) == indices
            if listed in value.dims:
                value = gather(value, indices=reduce_argmax(hits, axis=indices.dims), axis=listed)
            chosen = chosen & reduce_any(hits, axis=indices.dims)
        self.assign(where(chosen, value, self, broadcast=True))

    def _indices_of(self, axis: Dim, key: Any, key_dim: Dim | None) -> tuple[Tensor, Dim | None]:
        """The indices, with a dim of their own unless there is only one, and the dim that lists them in a value."""
        if isinstance(key, Tensor):
            key, key_dim = key.backend.to_numpy(key.raw_tensor), key.dims[0] if key.dims else None
        indices = np.arange(axis.width, dtype="int32")[key]
        if indices.ndim > 1 or (key_dim is not None and key_dim.width != indices.size):
            raise DimError(f"assign_key got a key for {indices.shape} entries of {axis}, but key_dim={key_dim}.")
        return convert_to_tensor(indices, device=self.device, _backend=self.backend), key_dim

    def to(self, *, device: str | None = None, dtype: str | None = None) -> None:
        """Move or convert it. This gives it a new array, so do it before making an optimizer."""
        converted = cast(self, dtype or self.dtype).to_device(device)
        if converted is not self:
            self.storage = self.backend.parameter(self.backend.stop_gradient(converted.storage), self.is_trained)

    def __copy__(self) -> Parameter:
        return self._recreated(self._initial)

    def __deepcopy__(self, memo: dict[int, object]) -> Parameter:
        initial = self._initial
        return self._recreated(copy.deepcopy(initial, memo) if isinstance(initial, ParamInit) else initial)

    def _recreated(self, initial: Any) -> Parameter:
        if _copy_behavior == "share":
            return self
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin.layout, twin.backend, twin._zero_padded = self.layout, self.backend, False
        blank = self.backend.full(self.layout.shape(), 0, self.dtype, self.device)
        twin.storage = self.backend.parameter(blank, self.is_trained)
        twin.initial = initial
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_initial": None}


@contextmanager
def set_parameter_copy_behavior_ctx(mode: str) -> Iterator[None]:
    """Inside the block, a copy of a parameter is initialised again ("init") or is the same parameter ("share")."""
    global _copy_behavior
    previous, _copy_behavior = _copy_behavior, one_of("mode", mode, ("init", "share"))
    try:
        yield
    finally:
        _copy_behavior = previous
