"""The base class of all layers and models."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

from seqloom.backend.dtypes import is_float_dtype
from seqloom.errors import DTypeError
from seqloom.nn.interception import ForwardHook, RemovableHandle
from seqloom.nn.mistakes import CONTAINERS, first_items, warn
from seqloom.nn.parameter import Parameter
from seqloom.nn.state import State
from seqloom.tensor import Dim


class Module:
    """Holds parameters and other modules as attributes, whose names become the keys of a checkpoint.

    A subclass makes them in ``__init__``, which need not call that of this class, and computes in ``__call__``::

        class Residual(sl.Module):
            def __init__(self, dim):
                self.layers = sl.ModuleList(sl.Linear(dim, dim) for _ in range(3))

            def __call__(self, x):
                for layer in self.layers:
                    x = x + sl.relu(layer(x))
                return x

    Only direct attributes count, so a list of them has to be a ``ModuleList`` or ``ParameterList``. What a plain list
    or dict holds is neither trained nor saved. A trainer warns of that, unless the name starts with an underscore.
    """

    def __init__(self) -> None:
        pass

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        owner = next(base for base in cls.__mro__ if "__call__" in vars(base))
        if "forward" in vars(cls) and owner is not Module and owner.__module__.startswith("seqloom."):
            warn(f"Calling a {cls.__name__} runs the __call__ of its base class. Rename its forward to __call__.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """What the module computes. One that only holds other modules need not define it."""
        advice = "Define that method, or use sl.Sequential to call modules one after the other."
        if hasattr(self, "forward"):
            advice = "A seqloom module has no forward: rename that method to __call__."
        raise DTypeError(f"a {type(self).__name__} was called, but its class defines no __call__. {advice}")

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def default_initial_state(self, *, batch_dims: Sequence[Dim]) -> State | None:
        """The state before the first step, or None if the module has none."""
        return None

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules that are attributes of this one, each once."""
        return self.named_modules(recurse=False, include_self=False)

    def children(self) -> Iterator[Module]:
        """``named_children`` without the names."""
        return (module for _, module in self.named_children())

    def named_modules(
        self, *, recurse: bool = True, include_self: bool = True, memo: set[int] | None = None, prefix: str = ""
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, breadth first and each once, with their dotted paths.

        ``memo`` holds the ids of the modules to skip, and gains those that are visited.
        """
        seen = set() if memo is None else memo
        if id(self) in seen:
            return
        seen.add(id(self))
        if include_self:
            yield prefix, self
        queue = deque([(prefix, self)])
        while queue:
            path, module = queue.popleft()
            for name, child in list(vars(module).items()):
                if isinstance(child, Module) and id(child) not in seen:
                    seen.add(id(child))
                    yield _join(path, name), child
                    if recurse:
                        queue.append((_join(path, name), child))

    def modules(self, *, recurse: bool = True, include_self: bool = True) -> Iterator[Module]:
        """``named_modules`` without the names."""
        return (module for _, module in self.named_modules(recurse=recurse, include_self=include_self))

    def named_parameters(self, *, recurse: bool = True, unique: bool = True) -> Iterator[tuple[str, Parameter]]:
        """The parameters with their dotted paths, breadth first and each once.

        With ``unique=False`` they come as in a checkpoint: depth first, and a shared one under each of its paths.
        """
        if recurse and not unique:  # Trainers ask so when they start or save. A step may well ask in the other way.
            _warn_of_plain_containers(self)
        return self._named_parameters(recurse, unique)

    def _named_parameters(self, recurse: bool, unique: bool) -> Iterator[tuple[str, Parameter]]:
        seen: set[int] = set()
        modules = self.named_modules() if unique else self._every_path("", ())
        for path, module in modules if recurse else [("", self)]:
            for name, value in list(vars(module).items()):
                if isinstance(value, Parameter) and not (unique and id(value) in seen):
                    seen.add(id(value))
                    yield _join(path, name), value

    def _every_path(self, path: str, ancestors: tuple[int, ...]) -> Iterator[tuple[str, Module]]:
        yield path, self
        ancestors = (*ancestors, id(self))
        for name, child in list(vars(self).items()):
            if isinstance(child, Module) and id(child) not in ancestors:
                yield from child._every_path(_join(path, name), ancestors)

    def parameters(self, *, recurse: bool = True) -> Iterator[Parameter]:
        """``named_parameters`` without the names."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def get_deep(self, target: str) -> Any:
        """The attribute at a dotted path."""
        value = self
        for name in target.split(".") if target else ():
            value = getattr(value, name)
        return value

    def set_deep(self, target: str, value: Any) -> None:
        """Assign the attribute at a dotted path."""
        path, _, name = target.rpartition(".")
        setattr(self.get_deep(path), name, value)

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call ``fn`` on every module, children before their parents."""
        for module in reversed(list(self.modules())):
            fn(module)
        return self

    def register_forward_hook(self, hook: ForwardHook, *, prepend: bool = False) -> RemovableHandle:
        """Call ``hook(module, args, kwargs, result)`` after each call, until the handle's ``remove()``.

        What the hook returns replaces the result, unless it is None.
        """
        return RemovableHandle(self, hook, prepend=prepend)

    def to(self, *, device: str | None = None, dtype: str | None = None) -> Self:
        """Move all parameters, and convert those that are floats."""
        for parameter in self.parameters():
            parameter.to(device=device, dtype=dtype if is_float_dtype(parameter.dtype) else None)
        return self


def _warn_of_plain_containers(root: Module) -> None:
    """A list may well hold parameters that are also found in the proper way."""
    counted = {id(parameter) for parameter in root.parameters()}
    for path, module in root.named_modules():
        for name, value in vars(module).items():
            if isinstance(value, CONTAINERS) and not name.startswith("_") and not _parameter_ids(value) <= counted:
                warn(
                    f"{type(root).__name__}.{_join(path, name)} is a plain {type(value).__name__}, so the parameters "
                    "in it are neither trained nor saved. Use sl.ModuleList or sl.ParameterList. If that is meant, "
                    "start its name with an underscore."
                )


def _parameter_ids(container: object) -> set[int]:
    items = list(first_items(container))
    items += [x for item in items if isinstance(item, Module) for part in item.modules() for x in vars(part).values()]
    return {id(item) for item in items if isinstance(item, Parameter)}


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
