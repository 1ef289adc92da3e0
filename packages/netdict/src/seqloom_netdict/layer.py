"""What the function of a layer class gets to work with."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import seqloom as sl
from seqloom.errors import ConfigError, DimError
from seqloom_netdict.axes import Description, find_axes
from seqloom_netdict.call import Call, Variable
from seqloom_netdict.node import Node


class Layer:
    """One layer during one call. A :class:`Network` makes it, and passes it to the function of the layer's class.

    The first call is a trial on a small NumPy batch of zeros. It finds the shapes and the parameters, so every later
    call must ask for the same parameters.
    """

    def __init__(self, node: Node, call: Call, /) -> None:
        self._node, self._call, self._facts = node, call, call.facts
        self.name = node.name
        """Its full name, such as ``SUBNETWORK/LAYER``."""
        self.behavior_version = call.facts.behavior_version
        """That of the network."""
        self.is_trial = call.model is None
        """Whether this is the trial, whose values mean nothing."""
        self.size = call.facts.target_sizes.get(node.name) if node.common.size is None else node.common.size
        """The feature size that ``n_out``, ``out_dim``, ``out_type`` or the target asks for, if any."""

    def out_dim(self) -> sl.Dim:
        """A new dim of that size, for a layer that needs to be told."""
        if self.size is None:
            raise ConfigError("it needs n_out or a target")
        return sl.Dim(self.size, name=f"{self.name}:feature")

    def data(self, key: str) -> sl.Tensor:
        """An entry of ``extern_data``."""
        return self._call.data[key]

    # Parameters

    def parameter(
        self,
        name: str,
        dims: Sequence[sl.Dim],
        initial: Any = 0.0,
        *,
        shape: Sequence[int] | None = None,
        dtype: str | None = None,
        auxiliary: bool = False,
    ) -> sl.Tensor:
        """The parameter with the key ``LAYER/name``.

        ``initial`` is what ``sl.Parameter`` takes. A ``shape`` stores it with further axes of size 1. An ``auxiliary``
        one is not trained, and changes by :meth:`assign`.
        """
        key, sizes = self._node.key(name), [dim.width for dim in dims]
        if self._call.model is None:
            stored = tuple(sizes if shape is None else shape)
            self._declare(key, Variable(self.name, stored, initial, dtype, auxiliary, self._node.trainable))
            return sl.zeros(dims, dtype=dtype)
        parameter = self._call.model.get_deep(key)
        raw = parameter.raw_tensor if shape is None else parameter.backend.reshape(parameter.raw_tensor, sizes)
        return sl.Tensor(key, dims, raw_tensor=raw)

    def _declare(self, key: str, variable: Variable) -> None:
        first = self._facts.variables.setdefault(key, variable)
        if first.shape != variable.shape or (first.layer != self.name and self._node.common.name_scope is None):
            raise ConfigError(
                f"its variable {key!r} {variable.shape} clashes with one of {first.layer!r} {first.shape}"
            )
        if isinstance(variable.initial, np.ndarray) and variable.initial.shape not in ((), variable.shape):
            raise DimError(f"{key!r} has the shape {variable.shape}, but its initial values {variable.initial.shape}")

    def assign(self, name: str, value: sl.Tensor) -> None:
        """Give an auxiliary parameter new values, whose dims are in the order that it was asked for with."""
        if self._call.model is not None:
            parameter = self._call.model.get_deep(self._node.key(name))
            raw = value.backend.reshape(value.raw_tensor, [dim.width for dim in parameter.dims])
            parameter.assign(sl.Tensor(name, parameter.dims, raw_tensor=raw))

    # Axes

    def axes(self, x: sl.Tensor, description: Description) -> list[sl.Dim]:
        """The dims of ``x`` that a description such as ``"static"`` or ``["T", "F"]`` means."""
        return find_axes(x, description, self._call.aliases)

    def axis(self, x: sl.Tensor, description: Description) -> sl.Dim:
        """Like :meth:`axes`, for a description that must mean exactly one."""
        dims = self.axes(x, description)
        if len(dims) != 1:
            raise DimError(f"it needs one axis, but {description!r} describes {len(dims)} of {x}")
        return dims[0]

    def dim(self, given: int | sl.Dim) -> sl.Dim:
        """A new dim of a size, or what a dim of the config stands for in this call."""
        if isinstance(given, sl.Dim):
            return self._call.aliases.get(given, given)
        return sl.Dim(given, name=f"{self.name}:axis")

    def looks_along(self, *dims: sl.Dim) -> None:
        """Say that a position's result depends on other positions of these dims. Otherwise chunking may be off."""
        if self.is_trial and any(dim.need_masking() for dim in dims):
            self._facts.looks_across_time = True
