"""Lists of modules and of parameters. Items are the attributes "0", "1", ..., or the keys of a dict."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Generic, Self, TypeVar

from seqloom.errors import DTypeError
from seqloom.nn.module import Module
from seqloom.nn.parameter import Parameter

Item = TypeVar("Item")


class Functional(Module):
    """A function as a module. ``attribs`` become its attributes, such as the parameters that the function uses."""

    def __init__(self, func: Callable[..., Any], *, attribs: Mapping[str, Any] | None = None) -> None:
        self.func = func
        vars(self).update(attribs or {})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.func(*args, **kwargs)


class _List(Module, Generic[Item]):
    _item_class: type

    def __init__(self, *items: Any) -> None:
        if len(items) == 1 and isinstance(items[0], Mapping):
            vars(self).update({str(key): self._checked(item) for key, item in items[0].items()})
        else:
            single = (
                len(items) != 1 or isinstance(items[0], Parameter | Sequential) or not isinstance(items[0], Iterable)
            )
            self._extended(items if single else items[0])

    def _checked(self, item: Any) -> Item:
        if self._item_class is Module and callable(item) and not isinstance(item, Module | type):
            item = Functional(item)
        if not isinstance(item, self._item_class):
            raise DTypeError(f"a {type(self).__name__} holds instances of {self._item_class.__name__}, not {item!r}.")
        return item  # type: ignore[return-value]

    def items(self) -> list[tuple[str, Item]]:
        """The items with their keys."""
        return [(key, item) for key, item in vars(self).items() if isinstance(item, self._item_class)]  # type: ignore[misc]

    def keys(self) -> list[str]:
        """The keys."""
        return [key for key, _ in self.items()]

    def values(self) -> list[Item]:
        """The items."""
        return [item for _, item in self.items()]

    def _extended(self, items: Iterable[Any]) -> Self:
        for index, item in enumerate(items, len(self)):
            setattr(self, str(index), self._checked(item))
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
        if isinstance(index, slice):
            return self._slice_class()(self.values()[index])
        return dict(self.items())[index] if isinstance(index, str) else self.values()[index]

    def _slice_class(self) -> type[Any]:
        return next(cls for cls in type(self).__mro__ if cls.__module__ == __name__)

    def __setitem__(self, index: int | str | slice, value: Any) -> None:
        if isinstance(index, slice):
            items = self.values()
            items[index] = [self._checked(item) for item in value]
            self._renumber(items)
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
    """Takes modules, one iterable of them, or a dict. A plain function becomes a ``Functional``."""

    _item_class = Module

    def append(self, module: Callable[..., Any]) -> Self:
        """Add one at the end."""
        return self._extended([module])

    def extend(self, modules: Iterable[Callable[..., Any]]) -> Self:
        """Add several at the end."""
        return self._extended(modules)


class ParameterList(_List[Parameter]):
    """Takes parameters, one iterable of them, or a dict."""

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
