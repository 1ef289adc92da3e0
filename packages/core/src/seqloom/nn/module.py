"""The base class of all layers and models."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

from seqloom.backend.dtypes import is_float_dtype
from seqloom.nn.interception import ForwardHook, RemovableHandle
from seqloom.nn.parameter import Parameter
from seqloom.nn.state import State
from seqloom.tensor import Dim


class Module:
    """Holds parameters and other modules as attributes. A subclass defines ``__call__``.

    Only direct attributes count: put lists of them into a ``ModuleList`` or ``ParameterList``.
    """

    def __init__(self) -> None:
        pass

    if TYPE_CHECKING:

        def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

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


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
