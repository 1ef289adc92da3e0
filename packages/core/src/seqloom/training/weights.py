"""A model's parameters as the engine sees them, whatever kind of module holds them."""

from dataclasses import dataclass
from typing import Any

import seqloom as sl


@dataclass(frozen=True, kw_only=True)
class Weight:
    """One key of a checkpoint."""

    name: str
    """Its path in the model, with dots."""
    first_name: str
    """Differs from ``name`` for the further paths of a shared parameter."""
    value: Any
    """A :class:`seqloom.Parameter`, or an array of the framework if one of its own modules holds it."""
    owner: Any
    """The module whose attribute it is."""
    shape: tuple[int, ...]
    """The size of each axis."""
    trainable: bool
    """Whether the optimizer updates it."""

    @property
    def optional(self) -> bool:
        """Whether a checkpoint may lack it."""
        return isinstance(self.value, sl.Parameter) and self.value.non_critical_for_restore


def module_weights(model: sl.Module) -> dict[str, Weight]:
    """The weights of a seqloom module, by name."""
    weights = {}
    first_names: dict[int, str] = {}
    for name, parameter in model.named_parameters(unique=False):
        path, _, _ = name.rpartition(".")
        weights[name] = Weight(
            name=name,
            first_name=first_names.setdefault(id(parameter), name),
            value=parameter,
            owner=model.get_deep(path),
            shape=tuple(dim.dimension or 0 for dim in parameter.dims),
            trainable=parameter.is_trained,
        )
    return weights
