"""What only our own layer classes get to work with, most of it to reproduce RETURNN's treatment of axes and padding."""

import weakref
from collections.abc import Callable
from typing import Any, TypeVar, cast

import seqloom as sl
from seqloom_netdict.axes import renamed
from seqloom_netdict.call import Closable
from seqloom_netdict.layer import Layer
from seqloom_netdict.matching import Matcher

Resource = TypeVar("Resource", bound=Closable)
ModuleType = TypeVar("ModuleType", bound=sl.Module)


class BuiltinLayer(Layer):
    """Every layer is one of these, but only the members of its base are public."""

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

    @property
    def given_out_dim(self) -> sl.Dim | None:
        """The option ``out_dim``. It names the output's features, unless the layer gives it to another axis."""
        return self._node.common.out_dim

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
