"""The network of a config, and what the engine has to know of it beforehand."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import seqloom as sl
from seqloom.backend import select_backend_ctx
from seqloom_netdict.config.inputs import declared_inputs
from seqloom_netdict.config.options import ModelOptions, Options
from seqloom_netdict.network import Network
from seqloom_netdict.schema import option_names


def build_network(options: Options, templates: sl.TensorDict, *, dry_run: bool) -> Network:
    """On the selected backend."""
    return Network(
        options.network or {},
        templates,
        behavior_version=options.behavior_version,
        mask_padding=options.mask_padding,
        outputs=[options.forward_output_layer] if options.forward_output_layer else [],
        default_input=options.default_input,
        default_target=options.target,
        dry_run=dry_run,
    )


@dataclass(frozen=True)
class Outline:
    """``keys`` are the inputs that training needs, and ``forward_keys`` those of forwarding."""

    templates: sl.TensorDict
    keys: set[str]
    forward_keys: set[str]
    looks_across_time: bool
    has_side_effects: bool

    def with_lengths(self, keys: set[str]) -> list[str]:
        """Those of these inputs that are sequences."""
        return [key for key in sorted(keys) if any(dim.is_dynamic() for dim in self.templates[key].dims[1:2])]

    def extern_data(self) -> dict[str, sl.Tensor]:
        """The inputs in use. A dataset need not have the others, and one to forward need not have the targets."""
        used = {
            key: x.copy_template() for key, x in self.templates.data.items() if key in self.keys | self.forward_keys
        }
        for key, template in used.items():
            template.available_for_inference = key in self.forward_keys
        return used


class Outliner:
    """Keeps the outline while the options are the same, so that the model and the steps have the same dims."""

    def __init__(self) -> None:
        self._outline: Outline | None = None
        self._values: list[Any] = []

    def __call__(self, options: Options, datasets: Mapping[str, Any], *, forwarding: bool) -> Outline:
        values = _flattened([getattr(options, name) for name in option_names(ModelOptions)])
        if self._outline is None or not all(map(_is_same, values, self._values)):
            self._outline = _outline(options, declared_inputs(options, datasets, forwarding=forwarding))
            self._values = values
        return self._outline


def _outline(options: Options, templates: sl.TensorDict) -> Outline:
    # A fault in the network should show before a framework is imported.
    with select_backend_ctx("numpy"), sl.set_default_device_ctx("cpu"):
        network = build_network(options, templates, dry_run=True)
    has_output = options.forward_output_layer or "output" in network.layer_names
    forward_keys = network.data_keys([options.forward_output_layer or "output"]) if has_output else set()
    return Outline(templates, network.data_keys(), forward_keys, network.looks_across_time, network.has_side_effects)


def _flattened(values: list[Any]) -> list[Any]:
    """All that nested dicts and lists hold now, with their lengths in their place. One may even hold itself."""
    seen = set()
    for place, value in enumerate(values):
        if isinstance(value, dict | list):
            values[place] = len(value)
            if id(value) not in seen:
                seen.add(id(value))
                values += [*value, *value.values()] if isinstance(value, dict) else value
    return values


def _is_same(new: Any, old: Any) -> bool:
    return new is old or (isinstance(new, int | float | str) and type(new) is type(old) and new == old)
