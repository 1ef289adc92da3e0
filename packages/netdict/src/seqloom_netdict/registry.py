"""The layer classes by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any, Literal, TypeVar

from seqloom.errors import ArgumentError
from seqloom_netdict.activations import Output

Function = TypeVar("Function", bound=Callable[..., Output])
Check = Callable[[Mapping[str, Any]], list[str]]
Takes = Literal["joined", "each", "nothing"]


@dataclass(frozen=True)
class LayerClass:
    """A registered function, and how it takes its sources."""

    function: Callable[..., Output]
    takes: Takes
    check: Check | None


LAYER_CLASSES: dict[str, LayerClass] = {}


def register_layer(*names: str, check: Check | None = None) -> Callable[[Function], Function]:
    """Make a function the layer class of these names, in place of any that has one of them.

    ``f(layer, x, *, options)`` gets its sources joined and after dropout, ``f(layer, *sources, options)`` one by one,
    and ``f(layer, *, options)`` none. The keyword-only parameters are the options that the class has beside the common
    ones. ``check`` takes those that a layer gives, and lists what is wrong with their combination.
    """
    if not names or not all(isinstance(name, str) for name in names):
        raise ArgumentError('register_layer needs the name of the class, as in @register_layer("scale").')

    def register(function: Function) -> Function:
        LAYER_CLASSES.update(dict.fromkeys(names, LayerClass(function, _takes(function), check)))
        return function

    return register


def _takes(function: Callable[..., Output]) -> Takes:
    match [p.kind for p in signature(function).parameters.values() if p.kind != p.KEYWORD_ONLY]:
        case [Parameter.POSITIONAL_OR_KEYWORD]:
            return "nothing"
        case [_, Parameter.POSITIONAL_OR_KEYWORD]:
            return "joined"
        case [_, Parameter.VAR_POSITIONAL]:
            return "each"
    raise ArgumentError(
        "a layer class takes (layer), (layer, x) or (layer, *sources), and then each of its options by name after a *. "
        f"This one takes {signature(function)}."
    )
