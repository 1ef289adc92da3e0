"""Forward hooks and parametrized attributes of single modules.

Python looks up ``__call__`` and descriptors on the class. A module that has either is therefore moved to a subclass of
the same name, and back when the last one is removed. All other modules pay nothing.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, SupportsIndex, TypeAlias

ForwardHook: TypeAlias = Callable[[Any, tuple[Any, ...], dict[str, Any], Any], Any]
"""Gets the module, the positional and keyword arguments of the call, and its result."""

HOOKS, PARAMETRIZATIONS = "_forward_hooks", "_parametrizations"


class RemovableHandle:
    """What ``register_forward_hook`` returns. As a context manager, it removes the hook at the end of the block."""

    def __init__(self, module: object, hook: ForwardHook, *, prepend: bool) -> None:
        self._module, self._hook = module, hook
        others = vars(module).get(HOOKS, ())
        intercept(module, HOOKS, (self, *others) if prepend else (*others, self))

    def remove(self) -> None:
        """Stop calling the hook."""
        handles = vars(self._module).get(HOOKS, ())
        intercept(self._module, HOOKS, tuple(handle for handle in handles if handle is not self))

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


def intercept(module: object, kind: str, entries: Any) -> None:
    """Store a module's ``HOOKS`` or ``PARAMETRIZATIONS``, and give it the class that applies them."""
    attributes = vars(module)
    attributes[kind] = entries
    if not entries:
        del attributes[kind]
    names = tuple(attributes.get(PARAMETRIZATIONS, ()))
    plain = vars(type(module)).get("_plain_class", type(module))
    module.__class__ = _variant(plain, HOOKS in attributes, names)


@functools.cache
def _variant(plain: type[Any], hooked: bool, parametrized: tuple[str, ...]) -> type[Any]:
    if not hooked and not parametrized:
        return plain

    def reduce(self: object, protocol: SupportsIndex) -> tuple[Any, ...]:
        return _blank, (plain, hooked, parametrized), self.__getstate__()

    members = {"_plain_class": plain, "__reduce_ex__": reduce, "__module__": plain.__module__}
    members |= {name: _parametrized(name) for name in parametrized}
    return type(plain.__name__, (plain,), {**members, "__call__": _with_hooks(plain.__call__)} if hooked else members)


def _blank(*variant: Any) -> object:
    return object.__new__(_variant(*variant))


def _with_hooks(call: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(call)
    def __call__(self: object, /, *args: Any, **kwargs: Any) -> Any:
        result = call(self, *args, **kwargs)
        for handle in vars(self).get(HOOKS, ()):
            replacement = handle._hook(self, args, kwargs, result)
            result = result if replacement is None else replacement
        return result

    return __call__


def _parametrized(name: str) -> property:
    """The original stays in the module's dict under the same name, where ``named_parameters`` finds it."""

    def read(module: object) -> Any:
        return vars(module)[PARAMETRIZATIONS][name](vars(module)[name])

    def write(module: object, value: Any) -> None:
        vars(module)[name] = value

    return property(read, write)
