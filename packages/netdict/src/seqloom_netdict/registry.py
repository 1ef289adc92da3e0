"""The layer classes by name."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from seqloom_netdict.activations import Output

Function = TypeVar("Function", bound=Callable[..., Output])
Check = Callable[[Mapping[str, Any]], list[str]]


@dataclass(frozen=True)
class LayerClass:
    function: Callable[..., Output]
    takes: Literal["joined", "each", "nothing"]
    check: Check | None


LAYER_CLASSES: dict[str, LayerClass] = {}


def register_layer(*names: str, check: Check | None = None) -> Callable[[Function], Function]:
    """Make a function the layer class of these names, in place of any that has one of them.

    ``f(layer, x, *, options)`` gets its sources joined and after dropout, ``f(layer, *sources, options)`` one by one,
    and ``f(layer, *, options)`` none. The keyword-only parameters are the options that the class has beside the common
    ones. ``check`` takes those that a layer gives, and lists what is wrong with their combination.
    """

    def register(function: Function) -> Function:
        kinds = [parameter.kind for parameter in inspect.signature(function).parameters.values()][1:2]
        takes: Literal["joined", "each", "nothing"] = "joined"
        if kinds in ([], [inspect.Parameter.KEYWORD_ONLY]):
            takes = "nothing"
        elif kinds == [inspect.Parameter.VAR_POSITIONAL]:
            takes = "each"
        LAYER_CLASSES.update(dict.fromkeys(names, LayerClass(function, takes, check)))
        return function

    return register
