"""Lists of modules and of parameters. Items are the attributes "0", "1", ..., or the keys of a dict."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Generic, Self, TypeVar

from seqloom.errors import ArgumentError, DTypeError
from seqloom.nn.module import Module
from seqloom.nn.parameter import Parameter

Item = TypeVar("Item")


class Functional(Module):
    """A function as a module. ``attribs`` become its attributes, such as the parameters that the function uses."""

    def __init__(self, func: Callable[..., Any], *, attribs: Mapping[str, Any] | None = None) -> None:
        self.func = func
        vars(self).update(attribs or {})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the function."""
        return self.func(*args, **kwargs)


class _List(Module, Generic[Item]):
    _item_class: type[Item]

    def __init__(self, *items: Any) -> None:
        only = items[0] if len(items) == 1 else None
        if isinstance(only, Mapping):
            for key, item in only.items():
                self[str(key)] = item
        else:
            self._extended(
                only if isinstance(only, Iterable) and not isinstance(only, Parameter | Sequential) else items
            )

    def _checked(self, item: Any) -> Item:
        if self._item_class is Module and callable(item) and not isinstance(item, Module | type):
            item = Functional(item)
        if not isinstance(item, self._item_class):
            raise DTypeError(f"a {type(self).__name__} holds instances of {self._item_class.__name__}, not {item!r}.")
        return item

    def items(self) -> list[tuple[str, Item]]:
        """The items with their keys."""
        return [(key, item) for key, item in vars(self).items() if isinstance(item, self._item_class)]

    def keys(self) -> list[str]:
        """The keys."""
        return [key for key, _ in self.items()]

    def values(self) -> list[Item]:
        """The items."""
        return [item for _, item in self.items()]

    def _extended(self, items: Iterable[Any]) -> Self:
        free = (key for key in map(str, itertools.count(len(self))) if key not in vars(self))
        for item in items:
            setattr(self, next(free), self._checked(item))
        return self

    def _renumber(self, items: list[Item]) -> None:
        for key in self.keys():
            delattr(self, key)
        self._extended(items)

    def __len__(self) -> int:
        return len(self.items())

    def __iter__(self) -> Iterator[Item]:
        return iter(self.values())

    def __getitem__(self, index: int | str | slice) -> Any:
        if isinstance(index, slice):  # A user's subclass may have another constructor.
            return next(cls for cls in type(self).__mro__ if cls.__module__ == __name__)(self.values()[index])
        return dict(self.items())[index] if isinstance(index, str) else self.values()[index]

    def __setitem__(self, index: int | str | slice, value: Any) -> None:
        if isinstance(index, slice):
            items = self.values()
            items[index] = [self._checked(item) for item in value]
            self._renumber(items)
        elif isinstance(index, str) and ("." in index or inspect.isfunction(getattr(type(self), index, None))):
            raise ArgumentError(
                f"a {type(self).__name__} cannot have the key {index!r}. Keys become attributes, so they must not have "
                "a dot or be the name of a method."
            )
        else:
            setattr(self, index if isinstance(index, str) else self.keys()[index], self._checked(value))

    def __delitem__(self, index: int | str | slice) -> None:
        if isinstance(index, str):
            delattr(self, index)
        else:
            items = self.values()
            del items[index]
            self._renumber(items)


class ModuleList(_List[Any]):
    """Takes modules, one iterable of them, or a dict. A plain function becomes a ``Functional``.

    It is indexed by position, slice or key. The keys are "0", "1", ... or those of the dict.
    """

    _item_class = Module

    def append(self, module: Callable[..., Any]) -> Self:
        """Add one at the end."""
        return self._extended([module])

    def extend(self, modules: Iterable[Callable[..., Any]]) -> Self:
        """Add several at the end."""
        return self._extended(modules)


class ParameterList(_List[Parameter]):
    """Takes parameters, one iterable of them, or a dict, and is indexed like a ``ModuleList``."""

    _item_class = Parameter

    def append(self, parameter: Parameter) -> Self:
        """Add one at the end."""
        return self._extended([parameter])

    def extend(self, parameters: Iterable[Parameter]) -> Self:
        """Add several at the end."""
        return self._extended(parameters)


class Sequential(ModuleList):
    """Calls its items one after the other."""

    def __call__(self, inp: Any, *, collected_outputs: MutableMapping[str, Any] | None = None, **kwargs: Any) -> Any:
        """Every item gets ``kwargs``. ``collected_outputs`` gets each one's result under its key."""
        for key, module in self.items():
            inp = module(inp, **kwargs)
            if collected_outputs is not None:
                collected_outputs[key] = inp
        return inp


def sequential(source: Any, *modules: Callable[..., Any]) -> Any:
    """Apply modules or functions one after the other."""
    return Sequential(modules)(source)
