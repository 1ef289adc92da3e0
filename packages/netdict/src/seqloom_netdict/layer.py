"""What the function of a layer class gets to work with."""

import weakref
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar, cast

import numpy as np

import seqloom as sl
from seqloom.errors import ConfigError, DimError
from seqloom_netdict.axes import Description, find_axes, renamed
from seqloom_netdict.matching import Matcher
from seqloom_netdict.node import Node


class Closable(Protocol):
    def close(self) -> object: ...


Resource = TypeVar("Resource", bound=Closable)
ModuleType = TypeVar("ModuleType", bound=sl.Module)


@dataclass(frozen=True)
class Variable:
    """A parameter that a layer has asked for."""

    layer: str
    shape: tuple[int, ...]
    initial: Any
    dtype: str | None
    auxiliary: bool
    trainable: bool


@dataclass
class Facts:
    """What holds for a network in every call. Those with defaults are found by its trial run."""

    behavior_version: int
    mask_padding: bool
    declared_dims: Collection[sl.Dim]
    variables: dict[str, Variable] = field(default_factory=dict)
    target_sizes: dict[str, int | None] = field(default_factory=dict)
    looks_across_time: bool = False
    padding_leaks: bool = False
    with_side_effects: list[str] = field(default_factory=list)


@dataclass
class Call:
    """What the layers of one call share. The trial run has no model, and neither it nor a dry run has resources."""

    facts: Facts
    data: sl.TensorDict
    model: sl.Module | None
    resources: dict[str, Closable] | None
    aliases: dict[sl.Dim, sl.Dim] = field(default_factory=dict)


class Layer:
    """One layer during one call.

    The first call is a trial on a small NumPy batch of zeros. It finds the shapes and the parameters, so every later
    call must ask for the same parameters.
    """

    def __init__(self, node: Node, call: Call) -> None:
        self._node, self._call, self._facts = node, call, call.facts
        self.name = node.name
        self.behavior_version = call.facts.behavior_version
        self.is_trial = call.model is None
        self.size = call.facts.target_sizes.get(node.name) if node.common.size is None else node.common.size
        """The feature size that ``n_out``, ``out_dim``, ``out_type`` or the target asks for, if any."""
        self.given_out_dim = node.common.out_dim
        """The option ``out_dim``. It names the output's features, unless the layer gives it to another axis."""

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
        """The parameter with the key ``LAYER/name``. A ``shape`` stores it with further axes of size 1."""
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

    def resource(self, open: Callable[[], Resource]) -> Resource | None:
        """What ``open`` gave in the first call, until ``Network.close``. It is None where nothing may be written.

        A layer that asks for one runs in every call of the network. ``close`` may be called more than once.
        """
        if self.is_trial:
            self._facts.with_side_effects.append(self.name)
        if (resources := self._call.resources) is None:
            return None
        if self.name not in resources:
            resources[self.name] = open()
            # Finalizers run last to first, so this one comes before any by which the resource discards its work.
            weakref.finalize(self._call.model, resources[self.name].close)
        return cast("Resource", resources[self.name])

    # Axes

    def axes(self, x: sl.Tensor, description: Description) -> list[sl.Dim]:
        """The dims of ``x`` that a description such as ``"static"`` or ``["T", "F"]`` means."""
        return find_axes(x, description, self._call.aliases)

    def axis(self, x: sl.Tensor, description: Description) -> sl.Dim:
        """``axes`` for just one."""
        dims = self.axes(x, description)
        if len(dims) != 1:
            raise DimError(f"it needs one axis, but {description!r} describes {len(dims)} of {x}")
        return dims[0]

    def dim(self, given: int | sl.Dim) -> sl.Dim:
        """A new dim of a size, or what a dim of the config stands for in this call."""
        if isinstance(given, sl.Dim):
            return self._call.aliases.get(given, given)
        return sl.Dim(given, name=f"{self.name}:axis")

    def named(self, x: sl.Tensor, dim: sl.Dim, given: sl.Dim | None) -> sl.Tensor:
        """``x`` with the config's own dim for an axis. A dynamic one without sizes becomes a name for ``dim``."""
        if given is None:
            return x
        if given.is_dynamic() and given not in self._call.aliases and given.dyn_size is None:
            self._call.aliases[given] = dim
        return renamed(x, dim, self.dim(given))

    def matcher(self, outer: bool | None = None) -> Matcher:
        """For combining several sources. ``outer`` is the option ``allow_broadcast_all_sources``."""
        if outer is None and self._node.common.out_shape is not None:
            outer = True
        distinct = {dim for x in self._call.data.data.values() for dim in x.dims if dim.is_dynamic()}
        if outer:
            distinct.update(self._facts.declared_dims)
        return Matcher(distinct, False if outer is None and self.behavior_version >= 4 else outer, not self.is_trial)

    # Padding

    def looks_along(self, *dims: sl.Dim) -> None:
        """Say that a position's result depends on other positions of these dims."""
        if self.is_trial and any(dim.need_masking() for dim in dims):
            self._facts.looks_across_time = True

    def leaks(self, *dims: sl.Dim) -> bool:
        """``looks_along``, where RETURNN does not mask these dims. Tells whether to let their padding through."""
        self.looks_along(*dims)
        leaks = not self._facts.mask_padding and any(dim.need_masking() for dim in dims)
        if self.is_trial and leaks:
            self._facts.padding_leaks = True
        return leaks

    @property
    def mask_padding(self) -> bool:
        """Whether each sequence must get the result that it has in a batch of its own."""
        return self._facts.mask_padding

    @property
    def padding_matters(self) -> bool:
        """Whether any layer of the network leaks, so that the padding must hold what it does in RETURNN."""
        return self._facts.padding_leaks


def borrowed(cls: type[ModuleType], **attributes: Any) -> ModuleType:
    """One of seqloom's modules with the given tensors as its weights, for the sake of its fused kernel."""
    module = object.__new__(cls)
    vars(module).update(attributes)
    return module
